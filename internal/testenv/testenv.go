// Package testenv gives tests real servers on loopback: Redis, Valkey and
// Google's emulators. A missing tool fails the test and is named; `make tools`
// installs them.
//
// A package whose tests use an emulator needs
//
//	func TestMain(m *testing.M) { testenv.Main(m) }
package testenv

import (
	"bytes"
	"context"
	"crypto/rand"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/fnguard/fnguard/internal/tooling/services"
)

// Main runs a package's tests, then stops the emulators that they started.
func Main(m *testing.M) {
	var err error
	if tempDir, err = os.MkdirTemp("", "fnguard-test-"); err != nil {
		log.Fatal(err)
	}
	code := m.Run()
	firestoreEmulator.stop()
	authEmulator.stop()
	_ = os.RemoveAll(tempDir)
	os.Exit(code)
}

// tempDir is a directory that lasts as long as Main.
var tempDir string

func requireMain(t testing.TB) {
	t.Helper()
	if tempDir == "" {
		t.Fatal("this helper requires cleanup by testenv.Main; add: func TestMain(m *testing.M) { testenv.Main(m) }")
	}
}

// Project returns a project id that no other test uses.
func Project(testing.TB) string {
	return "demo-" + strings.ToLower(rand.Text()[:12])
}

// Root returns the directory of the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(file, "../../..")
}

// Tool returns the path of a program on PATH or in .tools.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := services.LookTool(name)
	assertNoError(t, err)
	return path
}

// Node runs the ES module in the file script, which may import the packages in
// .tools/package.json, and returns its standard output. Each env is NAME=value.
// The test fails if the script does.
func Node(t testing.TB, script string, env ...string) string {
	t.Helper()
	source, err := os.ReadFile(script)
	assertNoError(t, err)
	// Node resolves the imports of a module on standard input from its working directory.
	cmd := exec.CommandContext(t.Context(), Tool(t, "node"), "--input-type=module")
	cmd.Dir = filepath.Join(Root(), ".tools")
	cmd.Env = append(os.Environ(), env...)
	cmd.Stdin = bytes.NewReader(source)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("node %s: %v\n%s%s", script, err, out, &stderr)
	}
	return string(out)
}

// newDetachedContext outlives the test, so that servers can be started in a cleanup
// and emulators can serve later tests.
func newDetachedContext(t testing.TB) context.Context { return context.WithoutCancel(t.Context()) }

func assertNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
