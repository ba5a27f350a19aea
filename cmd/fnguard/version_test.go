package main

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

// TestFromOutside, in package scaffold, checks the version of a release archive.
func TestVersionFlag(t *testing.T) {
	t.Cleanup(func() { version = "" })
	for linkedVersion, expectedVersion := range map[string]string{"v1.2.3": "v1.2.3", "": "(devel)"} {
		version = linkedVersion
		var out strings.Builder
		exitCode := -1
		options := append(newParserOptions(t.Context()), kong.Writers(&out, &out), kong.Exit(func(code int) { exitCode = code }))
		kong.Must(new(cli), options...).Parse([]string{"--version"})

		expected := fmt.Sprintf("fnguard %s (%s, %s/%s)\n", expectedVersion, runtime.Version(), runtime.GOOS, runtime.GOARCH)
		if out.String() != expected || exitCode != 0 {
			t.Errorf("--version printed %q and exited with %d, expected %q and 0", &out, exitCode, expected)
		}
	}
}
