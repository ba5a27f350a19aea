package fnguard_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
)

// compilePackage compiles the package that args name without linking it,
// and returns the path of the archive.
func compilePackage(t *testing.T, args ...string) string {
	t.Helper()
	return strings.TrimSpace(runGo(t, append([]string{"list", "-export", "-f", "{{.Export}}"}, args...)...))
}

func TestReadmeExamplesCompile(t *testing.T) {
	t.Parallel()
	readme, err := os.ReadFile("README.md")
	if err != nil {
		t.Fatal(err)
	}
	examples := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllSubmatch(readme, -1)
	if len(examples) == 0 {
		t.Fatal("the README has no Go examples")
	}
	for _, example := range examples {
		// The overlay gives the file a constant path, so the build cache applies.
		const path = "testdata/readme/example.go"
		overlay := fmt.Sprintf(`{"Replace": {%q: %q}}`, path, writeTempFile(t, "example.go", string(example[1])))
		compilePackage(t, "-overlay", writeTempFile(t, "overlay.json", overlay), "./testdata/readme")
	}
}

// Wrappers for go-redis's methods would add seconds to every save under `fnguard dev`.
// The comment on declare states the rule that prevents them.
func TestUserPackageContainsNoRedisCode(t *testing.T) {
	t.Parallel()
	symbols := runGo(t, "tool", "nm", compilePackage(t, "./testdata/userpackage"))
	if count := len(regexp.MustCompile(`(?m) T .*go-redis`).FindAllString(symbols, -1)); count > 0 {
		t.Errorf("the package contains %d functions for go-redis's types, expected 0", count)
	}
}
