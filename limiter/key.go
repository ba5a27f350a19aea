package limiter

import (
	"crypto/sha256"
	"encoding/base64"
	"net/url"
	"strings"
)

// Key joins parts into a key such that different parts never give the same key,
// whatever they contain.
func Key(parts ...string) string {
	escaped := make([]string, 0, 8) // stays on the stack
	for _, part := range parts {
		escaped = append(escaped, url.QueryEscape(part))
	}
	return strings.Join(escaped, ":")
}

// Group puts a key in a group. On Redis Cluster, keys that are checked together
// must share one, such as their tenant. It is Redis's own {tag} convention.
func Group(group, key string) string {
	return "{:" + Key(group) + "}" + key
}

// hashKey returns the name under which stores know a key: short, safe as a Redis key
// and as a Firestore id, and with no personal data in plain text.
func hashKey(key string) string {
	name := make([]byte, 0, 40)
	if _, rest, ok := strings.Cut(key, "{"); ok {
		if group, _, ok := strings.Cut(rest, "}"); ok && group != "" {
			name = append(appendHash(append(name, '{'), group, 6), '}')
		}
	}
	return string(appendHash(name, key, 16))
}

func appendHash(b []byte, s string, size int) []byte {
	sum := sha256.Sum256([]byte(s))
	return base64.RawURLEncoding.AppendEncode(b, sum[:size])
}
