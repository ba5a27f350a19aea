package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	ulule "github.com/ulule/limiter/v3"
	ululehttp "github.com/ulule/limiter/v3/drivers/middleware/stdlib"
	ululeredis "github.com/ulule/limiter/v3/drivers/store/redis"

	"github.com/fnguard/fnguard/bench/harness"
	"github.com/fnguard/fnguard/limiter"
	"github.com/fnguard/fnguard/limiter/httplimit"
	"github.com/fnguard/fnguard/limiter/login"
	"github.com/fnguard/fnguard/limiter/redisstore"
)

func init() {
	suites["middleware"] = benchMiddleware
	suites["login"] = benchLogin
}

// benchMiddleware calls the handlers directly, so that sockets do not hide the difference.
func benchMiddleware(ctx context.Context, b *harness.Bench) error {
	for _, c := range []struct {
		title                           string
		callerCount, clientCount, limit int
	}{
		{"Admitted requests", 1, 10_000, unreachableLimit},
		{"Admitted requests", 80, 1, unreachableLimit},
		{"Admitted requests", 80, 10_000, unreachableLimit},
		{"Admitted requests", 1000, 1_000_000, unreachableLimit},
		{"Rejected requests", 80, 1, 1},
	} {
		results, err := compareLimiters(ctx, b, c.title, c.callerCount, c.clientCount, func(set *candidateSet) {
			set.useAddressKeys()
			set.expectAllowed = c.limit == unreachableLimit
			limit, err := httplimit.New(limiter.New(redisstore.New(set.newClient())), httplimit.Options{
				Limits: []httplimit.Limit{httplimit.ByIP(limiter.PerHour(c.limit))}, Proxy: httplimit.CloudRun(),
			})
			if set.err = err; err != nil {
				return
			}
			set.addMiddleware("fnguard", limit)
			for _, t := range []transport{pooled, autoPipelined, fullDuplex} {
				store, err := ululeredis.NewStore(set.newTransportClient(t))
				set.err = errors.Join(set.err, err)
				l := ulule.New(store, ulule.Rate{Period: time.Hour, Limit: int64(c.limit)}, ulule.WithTrustForwardHeader(true))
				set.addMiddleware("ulule"+string(t), ululehttp.NewMiddleware(l).Handler)
			}
		})
		if err != nil {
			return err
		}
		goal := 2.0
		if c.callerCount == 1 {
			goal = 0.9
		}
		harness.ReportMinimum("against the fastest peer", results[0].Rate/findMaxRate(results[1:]), goal)
	}
	return nil
}

func (set *candidateSet) useAddressKeys() {
	for i := range set.keys {
		set.keys[i] = fmt.Sprintf("10.%d.%d.%d", i>>16, i>>8&255, i&255)
	}
}

func (set *candidateSet) addMiddleware(name string, limit func(http.Handler) http.Handler) {
	handler := limit(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }))
	set.add(name, func(_ context.Context, address string) (bool, error) {
		w := &statusWriter{header: http.Header{}}
		handler.ServeHTTP(w, &http.Request{RemoteAddr: "192.0.2.1:4711", Header: http.Header{"X-Forwarded-For": {address}}})
		if w.status != http.StatusNoContent && w.status != http.StatusTooManyRequests {
			return false, fmt.Errorf("status %d; expected 204 or 429", w.status)
		}
		return w.status == http.StatusNoContent, nil
	})
}

// statusWriter costs less than httptest's recorder, which copies the header.
type statusWriter struct {
	header http.Header
	status int
}

func (w *statusWriter) Header() http.Header         { return w.header }
func (w *statusWriter) WriteHeader(status int)      { w.status = status }
func (w *statusWriter) Write(b []byte) (int, error) { return len(b), nil }

// benchLogin times the login limiter without HTTP or failover. The peer makes three
// concurrent calls, which are not atomic and record no known client.
func benchLogin(ctx context.Context, b *harness.Bench) error {
	for _, callerCount := range []int{1, 80, 1000} {
		_, err := compareLimiters(ctx, b, "Login attempts", callerCount, 10_000, func(set *candidateSet) {
			set.useAddressKeys()
			set.addLogin("fnguard, wrong password", unreachableLimit, false)
			set.addLogin("fnguard, correct password", unreachableLimit, true)
			set.addUlule(fullDuplex, unreachableLimit, time.Minute, time.Hour, 2*time.Minute)
		})
		if err != nil {
			return err
		}
	}
	_, err := compareLimiters(ctx, b, "Rejected login attempts", 80, 1, func(set *candidateSet) {
		set.expectAllowed = false
		set.addLogin("fnguard", 1, false)
		set.addUlule(fullDuplex, 1, time.Hour)
	})
	return err
}

func (set *candidateSet) addLogin(name string, limit int, succeed bool) {
	rule := limiter.PerHour(limit).Exact()
	loginLimiter, err := login.New(limiter.New(redisstore.New(set.newClient())), login.Options{Pair: rule, Account: rule, IP: rule})
	if set.err = errors.Join(set.err, err); err != nil {
		return
	}
	set.add(name, func(ctx context.Context, address string) (bool, error) {
		attempt, err := loginLimiter.Begin(ctx, address, address+"@example.com")
		if err == nil && succeed {
			err = attempt.Succeeded(ctx)
		}
		return err == nil && attempt.Allowed, err
	})
}
