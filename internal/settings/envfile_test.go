package settings

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func readEnvText(t *testing.T, text string) (map[string]string, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), ".env")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return ReadEnvFile(path)
}

func TestEnvFile(t *testing.T) {
	const text = `# A comment, with "quotes

PLAIN=first
  export SPACED = two words   # reason # and reason
QUOTED="a \"b\" # c\n" # comment
SINGLE='a\n $B'
PASSWORD=pa$SWORD#1=it's
COLOUR=#fff
EMPTY=
ONLY_COMMENT= # nothing yet
PEM="-----BEGIN
grün
-----END"
PLAIN=last`
	expected := map[string]string{
		"PLAIN": "last", "SPACED": "two words", "QUOTED": "a \"b\" # c\n", "SINGLE": `a\n $B`, "PASSWORD": "pa$SWORD#1=it's",
		"COLOUR": "#fff", "EMPTY": "", "ONLY_COMMENT": "", "PEM": "-----BEGIN\ngrün\n-----END",
	}
	windows := strings.ReplaceAll(text, "\n", "\r\n") + "\r\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	for name, saved := range map[string]string{"clean": text, "CRLF": windows, "BOM": "\uFEFF" + text, "UTF-16": utf16} {
		if got, err := readEnvText(t, saved); err != nil || !maps.Equal(got, expected) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestInvalidEnvLineIsLocatedAndNotQuoted(t *testing.T) {
	for line, expected := range map[string]string{
		`hunter2`:               ":3: expected NAME=value",
		`SECRET: hunter2`:       ":3: expected NAME=value",
		`SECRET="hunter2`:       ":3: the value of SECRET",
		`SECRET="hunter2" more`: ":3: the value of SECRET",
		`SECRET=“hunter2”`:      ":3: the value of SECRET",
		"SECRET=hunter2\xfc":    ":3: the value of SECRET is not UTF-8",
	} {
		_, err := readEnvText(t, "A='two\nlines'\n"+line+"\nB=1\n")
		if err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", line, err)
		}
	}
}
