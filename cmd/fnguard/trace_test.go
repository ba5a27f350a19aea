package main

import (
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/kong"

	"github.com/fnguard/fnguard/internal/settings"
	"github.com/fnguard/fnguard/limiter"
	"github.com/fnguard/fnguard/limiter/anomaly"
	"github.com/fnguard/fnguard/limiter/memstore"
)

func newWatermark(t *testing.T, secret string) string {
	detector, err := anomaly.New(anomaly.Policy{Tiers: []anomaly.Tier{{Name: "free", Minute: 1, Hour: 1, Day: 1, Month: 1}}}, anomaly.Config{
		Limiter: limiter.New(memstore.New(memstore.Options{})), Secret: []byte(secret),
		Now: func() time.Time { return time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC) },
	})
	if err != nil {
		t.Fatal(err)
	}
	v, err := detector.Check(t.Context(), anomaly.Call{User: "ann", Tenant: "acme", Category: "a\x1b[2J"})
	if err != nil {
		t.Fatal(err)
	}
	return v.Trace
}

func TestTraceVerify(t *testing.T) {
	configured, local := newWatermark(t, "ours"), newWatermark(t, settings.LocalWatermarkSecret)
	const valid = "user      \"ann\"\ntenant    \"acme\"\nresource  \"a\\x1b[2J\"\ntime      2030-01-01T12:00:00.000Z\n"
	for _, test := range []struct {
		secret   string
		args     []string
		expected string
	}{
		{"ours", []string{configured}, valid},
		{"ours\n", []string{"X-BP-Trace:", configured + "\r"}, valid},
		{"ours", []string{`"x-bp-trace": "` + configured + `",`}, valid},
		{"", []string{"--local", local}, valid},
		{"", []string{local}, "SDK_WATERMARK_SECRET is not set"},
		{"ours", []string{local}, "the signature does not match"},
		{"ours", []string{"hello"}, "not a trace"},
	} {
		t.Setenv("SDK_WATERMARK_SECRET", test.secret)
		var out strings.Builder
		command, err := kong.Must(new(traceCmd), kong.Writers(&out, &out)).Parse(append([]string{"verify"}, test.args...))
		if err != nil {
			t.Fatal(err)
		}
		if err = command.Run(); err != nil {
			out.WriteString(err.Error())
		}
		if !strings.Contains(out.String(), test.expected) || (err == nil) != (test.expected == valid) {
			t.Errorf("%q printed %q, expected %q", test.args, out.String(), test.expected)
		}
	}
}
