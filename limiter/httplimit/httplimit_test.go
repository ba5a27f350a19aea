package httplimit_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fnguard/fnguard/limiter"
	"github.com/fnguard/fnguard/limiter/driver"
	"github.com/fnguard/fnguard/limiter/httplimit"
	"github.com/fnguard/fnguard/limiter/memstore"
)

// A client sends a request with the given header names and values. Its handler returns 204.
type client func(header ...string) *httptest.ResponseRecorder

func newClient(t *testing.T, l *limiter.Limiter, opts httplimit.Options) client {
	t.Helper()
	limit, err := httplimit.New(l, opts)
	if err != nil {
		t.Fatal(err)
	}
	handler := limit(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }))
	return func(header ...string) *httptest.ResponseRecorder {
		w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil)
		for i := 0; i < len(header); i += 2 {
			r.Header.Set(header[i], header[i+1])
		}
		handler.ServeHTTP(w, r)
		return w
	}
}

func newMemoryLimiter() *limiter.Limiter { return limiter.New(memstore.New(memstore.Options{})) }

func newIPLimits(rules ...limiter.Rule) []httplimit.Limit {
	return []httplimit.Limit{httplimit.ByIP(rules...)}
}

func getUser(r *http.Request) string { return r.Header.Get("User") }

// assertResponse checks a response's status, and header names and values.
func assertResponse(t *testing.T, w *httptest.ResponseRecorder, status int, header ...string) {
	t.Helper()
	if w.Code != status {
		t.Errorf("status %d, expected %d", w.Code, status)
	}
	for i := 0; i < len(header); i += 2 {
		if got := strings.Join(w.Header().Values(header[i]), ", "); got != header[i+1] {
			t.Errorf("%s: %s, expected %s", header[i], got, header[i+1])
		}
	}
}

func TestFieldsAndRejectionOverTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		get := newClient(t, newMemoryLimiter(), httplimit.Options{Limits: newIPLimits(limiter.PerMinute(2).FixedWindow(), limiter.PerHour(10).FixedWindow())})
		assertResponse(t, get(), 204, "RateLimit-Policy", `"minute";q=2;w=60, "hour";q=10;w=3600`,
			"RateLimit", `"minute";a=1;w=60, "hour";a=9;w=3600`, "Retry-After", "", "X-RateLimit-Limit", "")
		time.Sleep(19500 * time.Millisecond)
		assertResponse(t, get(), 204, "RateLimit", `"minute";a=0;w=41, "hour";a=8;w=3581`)

		rejected := get()
		assertResponse(t, rejected, 429, "Retry-After", "41", "RateLimit", `"minute";a=0;w=41, "hour";a=8;w=3581`,
			"Content-Type", "application/problem+json", "Cache-Control", "no-store")
		const body = `{"type":"https://iana.org/assignments/http-problem-types#quota-exceeded","title":"Too Many Requests","status":429,` +
			`"detail":"Too many requests. Try again in 41 s.","violated-policies":["minute"],"retryAfterSeconds":41}` + "\n"
		if got := rejected.Body.String(); got != body {
			t.Errorf("body %s, expected %s", got, body)
		}

		time.Sleep(700 * time.Millisecond) // the rejection is now served from the cache
		assertResponse(t, get(), 429, "Retry-After", "40", "RateLimit", `"minute";a=0;w=40, "hour";a=8;w=3581`)
		time.Sleep(40 * time.Second)
		assertResponse(t, get(), 204)
	})
}

func TestPolicyItems(t *testing.T) {
	for policy, rules := range map[string][]limiter.Rule{
		`"minute";q=1;w=60, "minute-2";q=2;w=60`: {limiter.PerMinute(1), limiter.PerMinute(2).FixedWindow()},
		`"minute";q=2;w=60`:                      {limiter.PerMinute(1).Shadow(), limiter.PerMinute(2)},
		``:                                       {limiter.PerMinute(1).Shadow()},
		`"second";q=10;w=1`:                      {limiter.Bucket(10, time.Second, 100)},
		`"250ms";q=999999999999999;w=1`:          {limiter.Per(1<<52, 250*time.Millisecond)},
		`"a\"b\\c%0D%0A%C3%BC";q=1;w=1`:          {limiter.PerSecond(1).Named("a\"b\\c\r\nü")},
	} {
		assertResponse(t, newClient(t, newMemoryLimiter(), httplimit.Options{Limits: newIPLimits(rules...)})(), 204, "RateLimit-Policy", policy)
	}
}

func TestFieldsAddToThoseOfAnOuterMiddleware(t *testing.T) {
	w := httptest.NewRecorder()
	for _, rule := range []limiter.Rule{limiter.PerMinute(1), limiter.PerHour(2)} {
		httplimit.SetFields(w.Header(), limiter.Decision{Usage: []limiter.Usage{{Rule: rule}}})
	}
	assertResponse(t, w, 200, "RateLimit-Policy", `"minute";q=1;w=60, "hour";q=2;w=3600`, "RateLimit", `"minute";a=0;w=60, "hour";a=0;w=3600`)
}

func TestLegacyFieldsDescribeTheMostRestrictiveRule(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		get := newClient(t, newMemoryLimiter(), httplimit.Options{Limits: newIPLimits(limiter.PerHour(9), limiter.PerMinute(1)), LegacyFields: true})
		assertResponse(t, get(), 204, "X-RateLimit-Limit", "1", "X-RateLimit-Remaining", "0", "X-RateLimit-Reset", "60")
		time.Sleep(15 * time.Second)
		assertResponse(t, get(), 429, "X-RateLimit-Remaining", "0", "X-RateLimit-Reset", "45")
	})
}

func TestForgedHeadersGetNoNewQuota(t *testing.T) {
	rule := limiter.PerMinute(3)
	rejectAll := func(context.Context, string) bool { return false }
	for name, opts := range map[string]httplimit.Options{
		"no proxy":  {Limits: newIPLimits(rule)},
		"Cloud Run": {Limits: newIPLimits(rule), Proxy: httplimit.CloudRun()},
		"API keys":  {Limits: []httplimit.Limit{httplimit.ByAPIKey("X-API-Key", rejectAll, rule)}},
		"no user":   {Limits: []httplimit.Limit{httplimit.ByUser(getUser, rule)}},
	} {
		get, admitted := newClient(t, newMemoryLimiter(), opts), 0
		for i := range 10 {
			forged := fmt.Sprint("10.0.0.", i)
			if get("X-Forwarded-For", forged+", 203.0.113.7", "X-Real-IP", forged, "X-API-Key", forged).Code == 204 {
				admitted++
			}
		}
		if admitted != 3 {
			t.Errorf("%s: %d admitted, expected 3", name, admitted)
		}
	}
}

func TestAPIKeysAreCountedSeparately(t *testing.T) {
	isIssued := func(_ context.Context, key string) bool { return key == "a" || key == "b" }
	get := newClient(t, newMemoryLimiter(), httplimit.Options{Limits: []httplimit.Limit{httplimit.ByAPIKey("Authorization", isIssued, limiter.PerMinute(1))}})
	assertResponse(t, get("Authorization", "Bearer a"), 204)
	assertResponse(t, get("Authorization", "bearer  a"), 429)
	assertResponse(t, get("Authorization", "a"), 429)
	assertResponse(t, get("Authorization", "Bearer b"), 204)
	assertResponse(t, get(), 204)
}

func TestLimitsAreChargedTogetherOrNotAtAll(t *testing.T) {
	get := newClient(t, newMemoryLimiter(), httplimit.Options{Limits: []httplimit.Limit{
		httplimit.ByUser(getUser, limiter.PerMinute(1)), httplimit.ByIP(limiter.PerMinute(3)),
	}})
	assertResponse(t, get("User", "a"), 204)
	for range 5 {
		assertResponse(t, get("User", "a"), 429)
	}
	assertResponse(t, get("User", "192.0.2.1"), 204) // named like the address that the next request counts by
	assertResponse(t, get(), 204)
	assertResponse(t, get("User", "c"), 429)
}

func TestCost(t *testing.T) {
	get := newClient(t, newMemoryLimiter(), httplimit.Options{Limits: newIPLimits(limiter.PerMinute(5)), Cost: func(r *http.Request) int {
		cost, _ := strconv.Atoi(r.Header.Get("Cost"))
		return cost
	}})
	assertResponse(t, get("Cost", "6"), 400)
	assertResponse(t, get("Cost", "-1"), 400)
	assertResponse(t, get("Cost", "3"), 204)
	assertResponse(t, get("Cost", "3"), 429)
	assertResponse(t, get("Cost", "2"), 204)
	assertResponse(t, get("Cost", "0"), 204, "RateLimit", "")
}

func TestBlockIsReportedThroughTheRefusedOption(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newMemoryLimiter()
		get := newClient(t, l, httplimit.Options{
			Name: "search", Limits: newIPLimits(limiter.PerMinute(5)), Group: func(*http.Request) string { return "eu" },
			Refused: func(w http.ResponseWriter, _ *http.Request, p httplimit.Problem) { http.Error(w, p.Type, p.Status) },
		})
		if err := l.Block(t.Context(), limiter.Group("eu", "search:ip:192.0.2.1"), time.Hour); err != nil {
			t.Fatal(err)
		}
		w := get()
		assertResponse(t, w, 429, "Retry-After", "3600", "RateLimit", `"minute";a=0;w=3600`)
		if got := w.Body.String(); got != httplimit.AbnormalUsage+"\n" {
			t.Errorf("body %q", got)
		}
	})
}

type failingStore struct{}

func (failingStore) Do(context.Context, *driver.Request) (driver.Result, error) {
	return driver.Result{}, errors.New("secret detail")
}

func TestOutageReturns503AndIsLoggedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var logged bytes.Buffer
		get := newClient(t, limiter.New(failingStore{}), httplimit.Options{
			Limits: newIPLimits(limiter.PerMinute(5)), Logger: slog.New(slog.NewTextHandler(&logged, nil)),
		})
		for range 100 {
			w := get()
			assertResponse(t, w, 503, "Retry-After", "1")
			if body := w.Body.String(); strings.Contains(body, "secret") || !strings.Contains(body, httplimit.ReducedCapacity) {
				t.Fatalf("body %s", body)
			}
		}
		if n := strings.Count(logged.String(), "secret detail"); n != 1 {
			t.Errorf("the cause was logged %d times", n)
		}
	})
}

func TestInvalidOptionsAreNamed(t *testing.T) {
	for message, limits := range map[string][]httplimit.Limit{
		"no limits":                nil,
		`"ip" has no rules`:        newIPLimits(),
		"must be at least 1":       newIPLimits(limiter.PerMinute(0)),
		`"user" has no function`:   {httplimit.ByUser(nil, limiter.PerMinute(1))},
		`"apikey" has no function`: {httplimit.ByAPIKey("X-API-Key", nil, limiter.PerMinute(1))},
	} {
		if _, err := httplimit.New(newMemoryLimiter(), httplimit.Options{Limits: limits}); err == nil || !strings.Contains(err.Error(), message) {
			t.Errorf("error %v, expected one with %q", err, message)
		}
	}
}
