package httplimit

import (
	"context"
	"net/http"
	"strings"

	"github.com/fnguard/fnguard/limiter"
	"github.com/fnguard/fnguard/limiter/admission"
)

// A Limit applies rules to each caller separately. Create one with [ByIP],
// [ByUser], [ByAPIKey] or [By].
type Limit = admission.Limit[*http.Request]

// ByIP counts each client address, as [Options.Proxy] determines it.
func ByIP(rules ...limiter.Rule) Limit {
	return By(admission.ByIP, nil, rules...)
}

// ByUser counts each user. The user function returns the id that your
// authentication has verified, or "" to count the request by its address.
func ByUser(user func(*http.Request) string, rules ...limiter.Rule) Limit {
	return By(admission.ByUser, user, rules...)
}

// ByAPIKey counts each API key sent in the named header, with or without a
// "Bearer " prefix. A request without a valid key is counted by its address, so
// an invented key gets no new quota. Valid runs before any limit, so it must be fast.
func ByAPIKey(header string, valid func(ctx context.Context, key string) bool, rules ...limiter.Rule) Limit {
	if header == "" || valid == nil {
		return By("apikey", nil, rules...) // New rejects it
	}
	return By("apikey", func(r *http.Request) string {
		key := r.Header.Get(header)
		if scheme, token, ok := strings.Cut(key, " "); ok && strings.EqualFold(scheme, "Bearer") {
			key = strings.TrimSpace(token)
		}
		if key == "" || !valid(r.Context(), key) {
			return ""
		}
		return key
	}, rules...)
}

// By counts each value that id returns, such as a tenant. Kind names the value
// in keys. A request for which id returns "" is counted by its address. Never
// return a value that the caller can choose.
func By(kind string, id func(*http.Request) string, rules ...limiter.Rule) Limit {
	return Limit{By: kind, ID: id, Rules: rules}
}
