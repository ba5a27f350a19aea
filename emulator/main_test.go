package emulator_test

import (
	"encoding/json"
	"io"
	"net/http"
	"syscall"
	"testing"

	"github.com/fnguard/fnguard/emulator"
	"github.com/fnguard/fnguard/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// startEmulator starts an emulator of testdata/app, which ends with the test.
func startEmulator(t *testing.T, cfg emulator.Config) *emulator.Fleet {
	t.Helper()
	cfg.Executable = testenv.Build(t, "testdata/app")
	emu, err := emulator.Start(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(emu.Close)
	return emu
}

// startWithoutBackends is startEmulator without any service.
func startWithoutBackends(t *testing.T, cfg emulator.Config) *emulator.Fleet {
	t.Helper()
	cfg.Redis.Off, cfg.Firestore.Off, cfg.Auth.Off = true, true, true
	return startEmulator(t, cfg)
}

// openResponse makes a GET with the given header names and values, and leaves the body open.
func openResponse(t *testing.T, url string, header ...string) *http.Response {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	for i := 0; i < len(header); i += 2 {
		req.Header.Add(header[i], header[i+1])
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { resp.Body.Close() })
	return resp
}

func getResponse(t *testing.T, url string, header ...string) (status int, body string) {
	t.Helper()
	resp := openResponse(t, url, header...)
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatal(err)
	}
	return resp.StatusCode, string(text)
}

type echoResponse struct{ URI, Forwarded, Env string }

func callEcho(t *testing.T, url string, header ...string) (e echoResponse) {
	t.Helper()
	if status, body := getResponse(t, url, header...); json.Unmarshal([]byte(body), &e) != nil || status != http.StatusOK {
		t.Fatalf("echo responded %d: %s", status, body)
	}
	return e
}

func isRunning(pid int) bool { return syscall.Kill(pid, 0) == nil }
