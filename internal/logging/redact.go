package logging

import (
	"io"
	"regexp"
	"strings"
	"sync"
)

// getSecretPattern applies to the encoded JSON line, so that it also covers error
// messages and logged structs. No replacement changes a quote or splits an escape.
var getSecretPattern = sync.OnceValue(func() *regexp.Regexp {
	const secretName = `(?:password|passwd|token|secret|authorization|api_?key|cookie|appcheck)`
	return regexp.MustCompile(`(?i)` + strings.Join([]string{
		// Kept: an escape, and a module path in a stack trace, which looks like an address.
		`(?P<kept>\\u[0-9a-f]{4}|\\[^"]|[\w.-]+@v\d+\.\d+\.)`,
		// A field named like a secret, in the line or in JSON quoted inside it.
		`(?P<field>` + secretName + `":\[?")(?:[^"\\]|\\.)*`,
		`(?P<quoted>` + secretName + `(?:\\")?[:=] ?\\")(?:[^"\\]|\\\\\\.|\\[^"])*`,
		// password=x, Password:x as %+v prints it, ?key=x and Bearer x.
		`(?P<label>` + secretName + `[=:]|[?&]key=|bearer )[^\s"\\&}]+`,
		// A URL's user and password, a JWT, an e-mail address.
		`(?P<scheme>://)[^\s"\\/@]+@`,
		`eyJ[\w-]+\.[\w-]+\.[\w-]*`,
		`[\pL\pN][\pL\pN._%+'-]*(?:@|%40)[\pL\pN.-]+\.\pL{2,}`,
	}, "|"))
})

// redactor relies on slog writing each record with a single Write.
type redactor struct{ w io.Writer }

func (r redactor) Write(line []byte) (int, error) {
	pattern := getSecretPattern()
	redacted := make([]byte, 0, len(line))
	offset := 0
	for _, match := range pattern.FindAllSubmatchIndex(line, -1) {
		if kept := match[2] >= 0; kept {
			continue
		}
		redacted = append(redacted, line[offset:match[0]]...)
		redacted = pattern.Expand(redacted, []byte("${field}${quoted}${label}${scheme}[redacted]"), line, match)
		offset = match[1]
	}
	_, err := r.w.Write(append(redacted, line[offset:]...))
	return len(line), err
}
