package testenv

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"github.com/fnguard/fnguard/internal/tooling/bundle"
	"github.com/fnguard/fnguard/internal/tooling/program"
)

// These variables name builds of the reference app, which all test binaries then share.
const (
	FunctionsVariable = "FNGUARD_TEST_FUNCTIONS"
	BundleVariable    = "FNGUARD_TEST_BUNDLE"
)

// Functions returns the path of the reference app's executable.
func Functions(t testing.TB) string {
	t.Helper()
	if path := os.Getenv(FunctionsVariable); path != "" {
		return path
	}
	return Build(t, filepath.Join(Root(), "functions"))
}

// Build returns the executable of the functions package in dir, which is built once.
func Build(t testing.TB, dir string) string {
	t.Helper()
	return buildOnce(t, "executable "+dir, func(output string) error {
		_, err := program.Build(t.Context(), dir, output)
		return err
	})
}

// Bundle returns a directory with the output of `fnguard package` for the
// reference app. Other tests read it too, so it must not be modified.
func Bundle(t testing.TB) string {
	t.Helper()
	if dir := os.Getenv(BundleVariable); dir != "" {
		return dir
	}
	return buildOnce(t, "bundle", func(output string) error {
		_, err := bundle.Write(t.Context(), filepath.Join(Root(), "functions"), output)
		return err
	})
}

var builds = struct {
	sync.Mutex

	paths map[string]string
}{paths: map[string]string{}}

// buildOnce returns the path that build wrote for key.
func buildOnce(t testing.TB, key string, build func(output string) error) string {
	t.Helper()
	requireMain(t)
	builds.Lock()
	defer builds.Unlock()
	if builds.paths[key] == "" {
		output := filepath.Join(tempDir, strconv.Itoa(len(builds.paths)), "functions")
		assertNoError(t, build(output))
		builds.paths[key] = output
	}
	return builds.paths[key]
}

// NewStableDir returns an empty directory outside the checkout that has the same
// path in every run of this test, and is removed with the test. Go's build cache
// is keyed by directory, so code in t.TempDir() would be recompiled in every run.
func NewStableDir(t testing.TB) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	assertNoError(t, err)
	dir := filepath.Join(cache, "fnguard-test", fmt.Sprintf("%.8x", sha256.Sum256([]byte(t.Name()))))
	assertNoError(t, os.MkdirAll(filepath.Dir(dir), 0o700))

	// Concurrent runs, also from other checkouts, wait for each other.
	lock, err := os.Create(dir + ".lock")
	assertNoError(t, err)
	t.Cleanup(func() { _ = lock.Close() })
	assertNoError(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))

	assertNoError(t, os.RemoveAll(dir))
	assertNoError(t, os.Mkdir(dir, 0o700))
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
