package scaffold

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// files holds contents by relative path. A project is assembled in memory,
// so that a failure leaves nothing half-written.
type files map[string][]byte

// add reads the files of source that match the patterns.
func (f files) add(source fs.FS, patterns ...string) error {
	for _, pattern := range patterns {
		names, err := fs.Glob(source, pattern)
		if len(names) == 0 {
			return errors.Join(err, fmt.Errorf("fnguard's source has no %s", pattern))
		}
		for _, name := range names {
			if f[name], err = fs.ReadFile(source, name); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkNoConflicts fails if dir already has one of the files, or a directory that holds them.
func (f files) checkNoConflicts(dir string) error {
	conflicts := map[string]bool{}
	for name := range f {
		top, _, _ := strings.Cut(name, "/")
		if _, err := os.Lstat(filepath.Join(dir, top)); err == nil {
			conflicts[top] = true
		}
	}
	if len(conflicts) > 0 {
		return fmt.Errorf("%s already has %s: name a new directory", dir, strings.Join(slices.Sorted(maps.Keys(conflicts)), ", "))
	}
	return nil
}

func (f files) write(dir string) error {
	for name, content := range f {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, content, 0o644); err != nil {
			return err
		}
	}
	return nil
}
