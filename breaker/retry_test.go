package breaker_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fnguard/fnguard/breaker"
)

// recordAttemptTimes returns when each attempt of a call that always fails with err began.
func recordAttemptTimes(ctx context.Context, t *testing.T, do func(context.Context, func(context.Context) error) error, err error) (at []time.Duration) {
	t.Helper()
	start := time.Now()
	if got := do(ctx, func(context.Context) error { at = append(at, time.Since(start)); return err }); !errors.Is(got, err) {
		t.Fatalf("got %v, expected the call's own error", got)
	}
	if idle := time.Since(start) - at[len(at)-1]; idle > 0 {
		t.Fatalf("it slept %v after the last attempt", idle)
	}
	return at
}

func TestRetryDelaysWithEqualJitter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const ms = time.Millisecond
		shortest, longest := [2]time.Duration{time.Hour, time.Hour}, [2]time.Duration{}
		for range 1000 {
			at := recordAttemptTimes(t.Context(), t, breaker.Retry{}.Do, breaker.Transient(errDown))
			if len(at) != 3 {
				t.Fatalf("%d attempts, expected 3", len(at))
			}
			for i := range 2 {
				delay := at[i+1] - at[i]
				shortest[i], longest[i] = min(shortest[i], delay), max(longest[i], delay)
			}
		}
		for i, full := range []time.Duration{100 * ms, 200 * ms} {
			if (shortest[i]-full/2).Abs() > 4*ms || (longest[i]-full).Abs() > 4*ms {
				t.Errorf("delay %d ran from %v to %v, expected %v to %v", i+1, shortest[i], longest[i], full/2, full)
			}
		}
	})
}

func TestRetryClassifiesByErrorType(t *testing.T) {
	always := breaker.Retry{If: func(error) bool { return true }}
	for _, c := range []struct {
		retry    breaker.Retry
		err      error
		expected int
	}{
		{err: errors.New("could not generate: rate unavailable, timeout 503"), expected: 1},
		{err: fmt.Errorf("wrapped: %w", breaker.Transient(errDown)), expected: 3},
		{err: &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}, expected: 3},
		{err: &net.OpError{Op: "read", Err: syscall.ECONNRESET}, expected: 1},
		{err: breaker.ByHTTPStatus(429, errDown), expected: 3},
		{err: breaker.ByHTTPStatus(503, errDown), expected: 3},
		{err: breaker.ByHTTPStatus(403, errDown), expected: 1},
		{retry: always, err: errDown, expected: 3},
		{retry: always, err: breaker.ByHTTPStatus(404, errDown), expected: 1},
		{retry: always, err: &breaker.OpenError{}, expected: 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			if got := len(recordAttemptTimes(t.Context(), t, c.retry.Do, c.err)); got != c.expected {
				t.Errorf("%#v: %d attempts, expected %d", c.err, got, c.expected)
			}
		})
	}
}

func TestRetryStopsBeforeTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 120*time.Millisecond)
		defer cancel()
		if at := recordAttemptTimes(ctx, t, breaker.Retry{}.Do, breaker.Transient(errDown)); len(at) != 2 {
			t.Fatalf("attempts at %v, expected two", at)
		}
	})
}

func TestRetryStopsOnceOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := newInstance(t, breaker.Settings{})
		for _, expected := range []int{3, 2} {
			if at := recordAttemptTimes(t.Context(), t, in.Do, breaker.Transient(errDown)); len(at) != expected {
				t.Fatalf("attempts at %v, expected %d", at, expected)
			}
		}
		time.Sleep(10 * time.Second)
		if at := recordAttemptTimes(t.Context(), t, in.Do, breaker.Transient(errDown)); len(at) != 1 {
			t.Fatalf("a probe made attempts at %v, expected one", at)
		}
	})
}
