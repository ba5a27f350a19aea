package bundle_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fnguard/fnguard/internal/docevent"
	"github.com/fnguard/fnguard/internal/testenv"
	"github.com/fnguard/fnguard/internal/tooling/bundle"
	"github.com/fnguard/fnguard/internal/tooling/process"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// Like the buildpack's main, this imports the module's root and starts the
// framework. It differs in listening only on loopback.
const generatedMain = `package main

import (
	"log"
	"os"

	"github.com/GoogleCloudPlatform/functions-framework-go/funcframework"

	_ %q
)

func main() { log.Fatal(funcframework.StartHostPort("127.0.0.1", os.Getenv("PORT"))) }
`

func TestZipBuildsOfflineAndServes(t *testing.T) {
	server := buildLikeBuildpack(t, testenv.Bundle(t))

	project := testenv.Project(t)
	db := testenv.FirestoreIn(t, project)
	env := []string{"GOOGLE_CLOUD_PROJECT=" + project, "FIRESTORE_EMULATOR_HOST=" + testenv.FirestoreHost(t), "REDIS_HOST=" + testenv.Redis(t).Addr}

	response, err := http.Post(startFunction(t, server, "ping", env), "application/json", strings.NewReader(`{"data": null}`))
	assertNoError(t, err)
	if body, _ := io.ReadAll(response.Body); !strings.Contains(string(body), `"pong":true`) {
		t.Errorf("ping responded %s: %s", response.Status, body)
	}

	name := docevent.Name{Project: project, Database: "(default)", Path: "customerFeeds/f1"}
	feed, err := docevent.Encode(name, map[string]any{"title": "Sale", "customerIds": []string{"c1"}}, time.Now())
	assertNoError(t, err)
	event, err := docevent.NewMessage(docevent.TypePrefix+"created", time.Now(), docevent.NewChange(nil, feed))
	assertNoError(t, err)
	delivery, err := event.Request(t.Context(), startFunction(t, server, "onCustomerFeedCreated", env))
	assertNoError(t, err)
	response, err = http.DefaultClient.Do(delivery)
	assertNoError(t, err)
	if item, err := db.Doc("customers/c1/inbox/f1").Get(t.Context()); err != nil || item.Data()["title"] != "Sale" {
		t.Errorf("the trigger responded %s, and left no inbox item: %v", response.Status, err)
	}
}

// buildLikeBuildpack follows GoogleCloudPlatform/buildpacks,
// cmd/go/functions_framework, for an upload with a vendor directory.
func buildLikeBuildpack(t *testing.T, out string) (executable string) {
	dir := filepath.Join(testenv.NewStableDir(t), "serverless_function_source_code")
	assertNoError(t, bundle.Unpack(out, dir))

	const framework = "github.com/GoogleCloudPlatform/functions-framework-go"
	env := newOfflineEnv(t)
	modulePath := strings.TrimSpace(runGo(t, dir, env, "list", "-m"))
	if host, _, _ := strings.Cut(modulePath, "/"); !strings.Contains(host, ".") {
		t.Errorf("the buildpack rejects the module path %s", modulePath)
	}
	if version := runGo(t, dir, env, "list", "-m", "-f", "{{.Version}}", framework); !strings.HasPrefix(version, "v1.") {
		t.Errorf("the buildpack finds the framework at version %q", version)
	}
	if imports := runGo(t, dir, env, "list", "-f", `{{join .Imports "\n"}}`, "."); !strings.Contains(imports, framework+"/functions\n") {
		t.Errorf("the buildpack would use its legacy template, as the root imports only:\n%s", imports)
	}

	app := filepath.Join(dir, "functions.local/app")
	assertNoError(t, os.MkdirAll(app, 0o755))
	assertNoError(t, os.WriteFile(filepath.Join(app, "main.go"), fmt.Appendf(nil, generatedMain, modulePath), 0o644))
	executable = filepath.Join(t.TempDir(), "main")
	// Every vendored package is compiled, unoptimised to save time. The standard library stays cached.
	runGo(t, dir, env, "build", "-buildvcs=false", "-gcflags=all=-N -l -dwarf=false", "-gcflags=std=", "-ldflags=-s -w", "-o", executable, app)
	return executable
}

func startFunction(t *testing.T, executable, function string, env []string) (url string) {
	address, err := process.FreeAddr()
	assertNoError(t, err)
	_, port, _ := strings.Cut(address, ":")
	cmd := exec.Command(executable)
	cmd.Env = append([]string{"FUNCTION_TARGET=" + function, "PORT=" + port}, env...)
	server, err := process.Start(cmd, t.Output())
	assertNoError(t, err)
	t.Cleanup(server.Kill)
	assertNoError(t, server.Await(t.Context(), func() bool { return process.Listening(address) }))
	return "http://" + address
}
