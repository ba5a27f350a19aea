package bundle_test

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/module"
	modzip "golang.org/x/mod/zip"

	"github.com/fnguard/fnguard/internal/testenv"
	"github.com/fnguard/fnguard/internal/tooling/bundle"
	"github.com/fnguard/fnguard/internal/tooling/program"
)

const keyFile = `{"private_key": "-----BEGIN PRIVATE KEY-----\nnot a real one\n"}`

// tree holds the contents of files by path.
type tree map[string]string

// write puts the files in a new directory. Each go.mod also gets this
// repository's requirements, whose modules are already in the cache.
func (files tree) write(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		assertNoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if filepath.Base(name) == "go.mod" {
			_, requirements, _ := strings.Cut(readFile(t, testenv.Root(), "go.mod"), "\n")
			content += "\n" + requirements
			assertNoError(t, os.WriteFile(filepath.Join(filepath.Dir(path), "go.sum"), []byte(readFile(t, testenv.Root(), "go.sum")), 0o644))
		}
		assertNoError(t, os.WriteFile(path, []byte(content), 0o644))
	}
	return dir
}

func TestAnyLayoutResolvesOffline(t *testing.T) {
	for _, test := range []struct {
		name, dir string
		files     tree
		expected  string // a package that the upload must link
	}{
		{"at the root of a module without a dot", ".", tree{
			"go.mod": "module shop",
			"f.go":   "package shop",
		}, "shop"},
		{"internal twice over, beside a main, at major version 2", "internal/a/internal/fn", tree{
			"go.mod":                      "module example.com/shop/v2",
			"main.go":                     "package main\nfunc main() {}",
			"internal/a/internal/fn/f.go": "package fn",
		}, "example.com/shop/v2/internal/a/internal/fn"},
		{"with a replace that leaves the module", "my app/functions", tree{
			"my app/go.mod":         "module example.com/shop\r\nrequire corp.test/lib v1.2.3\r\nreplace corp.test/lib => ../lib // ours",
			"my app/functions/f.go": "package functions\nimport _ \"corp.test/lib\"",
			"lib/go.mod":            "module corp.test/lib",
			"lib/lib.go":            "package lib",
		}, "corp.test/lib"},
		{"in a workspace", "app", tree{
			"go.work":    "go 1.27.0\nuse ./app\nuse ./lib",
			"app/go.mod": "module example.com/shop",
			"app/f.go":   "package shop\nimport _ \"corp.test/lib\"",
			"lib/go.mod": "module corp.test/lib",
			"lib/lib.go": "package lib",
		}, "corp.test/lib"},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			if linked := listLinkedOffline(t, buildZip(t, filepath.Join(test.files.write(t), test.dir))); !slices.Contains(linked, test.expected) {
				t.Errorf("the upload does not link %s", test.expected)
			}
		})
	}
}

func TestPrivateModuleIsVendored(t *testing.T) {
	private := module.Version{Path: "corp.test/private", Version: "v1.0.0"}
	var packed bytes.Buffer
	assertNoError(t, modzip.CreateFromDir(&packed, private, tree{"p.go": "package private"}.write(t)))
	proxy := tree{
		"corp.test/private/@v/v1.0.0.info": `{"Version": "v1.0.0"}`,
		"corp.test/private/@v/v1.0.0.mod":  "module corp.test/private\n",
		"corp.test/private/@v/v1.0.0.zip":  packed.String(),
	}.write(t)
	app := tree{
		"go.mod": "module example.com/shop\nrequire corp.test/private v1.0.0",
		"f.go":   "package shop\nimport _ \"corp.test/private\"",
	}.write(t)

	// The user's machine knows the module; the real cache serves the public ones and stays clean.
	public := filepath.Join(strings.TrimSpace(runGo(t, app, nil, "env", "GOMODCACHE")), "cache/download")
	cache := t.TempDir()
	t.Cleanup(func() { assertNoError(t, exec.Command("chmod", "-R", "u+w", cache).Run()) })
	t.Setenv("GOMODCACHE", cache)
	t.Setenv("GOPROXY", "file://"+proxy+",file://"+public)
	t.Setenv("GOSUMDB", "off")
	runGo(t, app, nil, "list", "-mod=mod", "-deps", ".")

	if linked := listLinkedOffline(t, buildZip(t, app)); !slices.Contains(linked, private.Path) {
		t.Errorf("the upload does not link %s", private.Path)
	}
}

func TestZipHoldsOnlyWhatTheBuildNeedsAndIsReproducible(t *testing.T) {
	t.Parallel()
	files := tree{
		"go.mod":                     "module example.com/shop",
		"functions/f.go":             "package functions\nimport _ \"embed\"\n//go:embed mail/welcome.txt\nvar welcome string",
		"functions/next.go":          "//go:build go1.99\n\npackage functions",
		"functions/mail/welcome.txt": "Hello",
	}
	clean := buildZip(t, filepath.Join(files.write(t), "functions"))

	for _, name := range []string{".env", "prod.env", "service-account.json", "id_rsa", "terraform.tfstate", "notes.md", "testdata/x.json", "mail/draft.txt"} {
		files[name], files["functions/"+name] = keyFile, keyFile
	}
	files["functions/f_test.go"] = "package functions"
	files["tools/unused.go"] = "package tools"
	dir := filepath.Join(files.write(t), "functions")
	assertNoError(t, os.Chmod(filepath.Join(dir, "f.go"), 0o700))
	assertNoError(t, os.Chtimes(filepath.Join(dir, "f.go"), time.Time{}, time.Unix(1, 0)))
	withExtraFiles := buildZip(t, dir)

	var own []string
	for _, file := range openZip(t, withExtraFiles).File {
		if name, ok := strings.CutPrefix(file.Name, "vendor/example.com/shop/"); ok {
			own = append(own, name)
		}
	}
	if expected := []string{"functions/f.go", "functions/mail/welcome.txt", "functions/next.go"}; !slices.Equal(own, expected) {
		t.Errorf("of the user's files, the zip holds %q, expected %q", own, expected)
	}
	if !bytes.Equal(clean, withExtraFiles) {
		t.Error("the zip depends on the directory, on times and modes, or on files that the build does not read")
	}
}

func TestEmbeddedSecretIsRejected(t *testing.T) {
	for name, content := range map[string]string{".env": "A=1", "account.json": keyFile} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, err := bundle.Zip(t.Context(), tree{
				"go.mod":         "module example.com/shop",
				"f.go":           "package shop\nimport \"embed\"\n//go:embed all:config\nvar config embed.FS",
				"config/" + name: content,
			}.write(t))
			if err == nil || !strings.Contains(err.Error(), "embeds config/"+name) {
				t.Errorf("got %v, expected an error that names the file", err)
			}
		})
	}
}

func buildZip(t *testing.T, dir string) []byte {
	t.Helper()
	source, err := bundle.Zip(t.Context(), dir)
	assertNoError(t, err)
	return source
}

func openZip(t *testing.T, source []byte) *zip.Reader {
	t.Helper()
	reader, err := zip.NewReader(bytes.NewReader(source), int64(len(source)))
	assertNoError(t, err)
	return reader
}

// listLinkedOffline lists the packages that the upload's root imports, using only the upload.
func listLinkedOffline(t *testing.T, source []byte) []string {
	t.Helper()
	dir := t.TempDir()
	assertNoError(t, os.CopyFS(dir, openZip(t, source)))
	return strings.Fields(runGo(t, dir, newOfflineEnv(t), "list", "-deps", "."))
}

func newOfflineEnv(t *testing.T) []string {
	return []string{"GOPROXY=off", "GOWORK=off", "GOMODCACHE=" + t.TempDir()}
}

func runGo(t *testing.T, dir string, env []string, args ...string) string {
	t.Helper()
	out, err := program.Output(t.Context(), dir, env, "go", args...)
	assertNoError(t, err)
	return string(out)
}

func readFile(t *testing.T, dir, name string) string {
	t.Helper()
	content, err := fs.ReadFile(os.DirFS(dir), name)
	assertNoError(t, err)
	return string(content)
}

func assertNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
