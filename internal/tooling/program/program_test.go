package program_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fnguard/fnguard/internal/tooling/program"
)

func TestOpenRejectsAManifestWithoutProperties(t *testing.T) {
	executable := filepath.Join(t.TempDir(), "functions")
	script := "#!/bin/sh\n" + `echo '{"functions": [{"name": "ping", "kind": "callable"}]}'`
	if err := os.WriteFile(executable, []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	if _, err := program.Open(t.Context(), executable); err == nil || !strings.Contains(err.Error(), "--update-kit") {
		t.Errorf("Open returned %v, expected an error that names --update-kit", err)
	}
}
