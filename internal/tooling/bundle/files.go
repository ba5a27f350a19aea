package bundle

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/fnguard/fnguard/internal/tooling/program"
)

var (
	sourceName = regexp.MustCompile(`^[^._].*\.(go|s|S|sx|c|cc|cpp|cxx|h|hh|hpp|hxx|inc|syso|a)$`)
	secretName = regexp.MustCompile(`(?i)^\.env\.|\.(env|tfvars|p12|pfx|jks)$|\.tfstate(\.|$)`)
	privateKey = regexp.MustCompile(`-----BEGIN [A-Z ]*PRIVATE KEY`)
)

// listBuildFiles lists, in order, the files of the staged module that its build reads.
//
// `go mod vendor` copies every file in a package's directory, even a
// private key, so only source and embedded files are kept. Source is kept
// whatever its build tags, since the runtime's Go may be newer than this one.
func listBuildFiles(ctx context.Context, stage string) ([]string, error) {
	names, err := listEmbeddedFiles(ctx, stage)
	if err != nil {
		return nil, err
	}
	names = append(names, "go.mod", "go.sum", "source.go", "vendor/modules.txt")
	err = fs.WalkDir(os.DirFS(stage), "vendor", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && sourceName.MatchString(entry.Name()) {
			names = append(names, name)
		}
		return err
	})
	slices.Sort(names)
	return slices.Compact(names), err
}

// listEmbeddedFiles also proves that every import resolves from the vendor directory.
func listEmbeddedFiles(ctx context.Context, stage string) ([]string, error) {
	type listed struct {
		ImportPath string
		EmbedFiles []string
		Module     *struct{ Replace struct{ Path string } }
	}
	packages, err := program.List[listed](ctx, stage, stageEnv, "-mod=vendor", "-deps", "-json=ImportPath,EmbedFiles,Module", ".")
	if err != nil {
		return nil, err
	}
	var names []string
	for _, pkg := range packages {
		if pkg.Module == nil { // the standard library
			continue
		}
		for _, file := range pkg.EmbedFiles {
			name := path.Join("vendor", pkg.ImportPath, file)
			content, err := os.ReadFile(filepath.Join(stage, name))
			if err != nil {
				return nil, err
			}
			isLocal := strings.HasPrefix(pkg.Module.Replace.Path, localDir)
			if isLocal && (secretName.MatchString(path.Base(file)) || privateKey.Match(content)) {
				return nil, fmt.Errorf("%s embeds %s, which looks like a secret: narrow the //go:embed pattern, and pass secrets through Secret Manager", pkg.ImportPath, file)
			}
			names = append(names, name)
		}
	}
	return names, nil
}
