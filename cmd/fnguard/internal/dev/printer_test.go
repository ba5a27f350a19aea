package dev

import (
	"strings"
	"testing"
	"time"

	"github.com/fnguard/fnguard/emulator"
)

func TestLogLinesAreFormattedWithoutControlCharacters(t *testing.T) {
	for line, expected := range map[string]string{
		`plain text`: "plain text\n",
		`{"time":"t","severity":"INFO","message":"order placed","items":2,"by":"ann"}`: `INFO order placed by="ann" items=2` + "\n",
		`{"severity":"ERROR","message":"\u001b[2Jbad\n12:00:00  200 forged"}`:          "ERROR [2Jbad\n          12:00:00  200 forged\n",
	} {
		var out strings.Builder
		(&printer{w: &out}).printLogLine(emulator.InstanceID{Function: "ping", Number: 2}, line)
		if actual := out.String()[len(time.TimeOnly):]; actual != "  ping#2  "+expected {
			t.Errorf("%s is shown as %q, expected %q", line, actual, expected)
		}
	}
}
