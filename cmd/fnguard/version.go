package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
)

// version is set by `make build` and `make release`, with -ldflags -X.
var version string

// formatVersion returns the output of --version.
func formatVersion() string {
	moduleVersion := "(devel)"
	if info, ok := debug.ReadBuildInfo(); ok {
		moduleVersion = cmp.Or(info.Main.Version, moduleVersion)
	}
	return fmt.Sprintf("fnguard %s (%s, %s/%s)", cmp.Or(version, moduleVersion), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
