package logging

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func captureLog(write func(*slog.Logger)) string {
	var out bytes.Buffer
	write(New(&out, "shop"))
	return out.String()
}

func TestLinesAreCloudLoggingJSON(t *testing.T) {
	for level, severity := range map[slog.Level]string{slog.LevelInfo: "INFO", slog.LevelWarn: "WARNING", slog.LevelError: "ERROR"} {
		line := captureLog(func(l *slog.Logger) { l.With("a", 1).WithGroup("g").Log(t.Context(), level, "hello", "level", 2) })
		if expected := `"severity":"` + severity + `","message":"hello","a":1,"g":{"level":2}}` + "\n"; !strings.HasSuffix(line, expected) {
			t.Errorf("got %s, expected it to end in %s", line, expected)
		}
	}
}

func TestSecretsAreRedacted(t *testing.T) {
	type form struct{ Password string }
	for _, attr := range []slog.Attr{
		slog.String("to", "hunter2@example.com"),
		slog.String("to", "line\nhunter2+tag@büro.example"),
		slog.String("to", "hunter2@v1.example.com"),
		slog.String("url", "/users?mail=hunter2%40example.com"),
		slog.String("password", `quoted " hunter2`),
		slog.String("refresh_token", "hunter2"),
		slog.Any("form", form{"hunter2"}),
		slog.Any("header", map[string][]string{"Authorization": {"Basic hunter2"}}),
		slog.String("body", `{"password": "a \" hunter2", "n": 1}`),
		slog.String("dump", fmt.Sprintf("%+v", form{"hunter2"})),
		slog.String("dump", fmt.Sprintf("%#v", form{"a hunter2"})),
		slog.String("seen", "eyJhbGciOiJub25lIn0.hunter2."),
		slog.String("seen", "Bearer hunter2"),
		slog.Any("error", errors.New(`Post "https://example.com/v1?key=hunter2": EOF`)),
		slog.Any("error", errors.New("dial redis://:hunter2@localhost:6379")),
	} {
		line := captureLog(func(l *slog.Logger) { l.Info("m", attr) })
		if strings.Contains(line, "hunter2") || !strings.Contains(line, "[redacted]") || !json.Valid([]byte(line)) {
			t.Errorf("%v is logged as %s", attr, line)
		}
	}
}

func TestOrdinaryTextIsKept(t *testing.T) {
	for _, text := range []string{
		"/go/pkg/mod/github.com/redis/go-redis/v9@v9.24.1/redis.go:12",
		"/go/pkg/mod/golang.org/toolchain@v0.0.1-go1.26.8.linux-amd64/src/runtime/panic.go:7",
		"ID token: token is expired",
	} {
		if line := captureLog(func(l *slog.Logger) { l.Info(text) }); !strings.Contains(line, text) {
			t.Errorf("%s is logged as %s", text, line)
		}
	}
}

func TestRedactionKeepsTheJSONValid(t *testing.T) {
	piece := rapid.SampledFrom([]string{`"`, `\`, "\n", "\x01", "password", "token", ":", `":"`, "=", "a", "@", "b.de", "://", "Bearer ", "}"})
	text := rapid.Map(rapid.SliceOfN(piece, 0, 8), func(pieces []string) string { return strings.Join(pieces, "") })
	rapid.Check(t, func(t *rapid.T) {
		line := captureLog(func(l *slog.Logger) {
			l.Info(text.Draw(t, "message"), text.Draw(t, "key"), text.Draw(t, "value"), "last", 1)
		})
		if !json.Valid([]byte(line)) || !strings.HasSuffix(line, `"last":1}`+"\n") {
			t.Fatal(line)
		}
	})
}
