package breaker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/fnguard/fnguard/internal/wait"
)

// Retry repeats a call that failed with a transient error. The zero value makes
// 3 attempts, with delays of 50 to 100 ms and 100 to 200 ms between them.
type Retry struct {
	// Attempts is the maximum number of calls, the first included. Default 3.
	Attempts int
	// Base is the longest first delay. It doubles each time, up to a minute,
	// and the second half of each delay is random. Default 100 ms.
	Base time.Duration
	// If says which errors are retried. Default: [IsTransient].
	// Errors from [Permanent], [Inconclusive] and an open breaker never are.
	If func(error) bool
}

// IsTransient reports whether err came from [Transient], or is a failure to
// connect, after which a retry is safe because nothing was sent. It never
// inspects an error's text.
func IsTransient(err error) bool {
	if _, marked := errors.AsType[*transientError](err); marked {
		return true
	}
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}

// ByHTTPStatus classifies err by the status of the response that caused it.
// 408, 429, 500, 502, 503 and 504 are [Transient]. Other 4xx are [Permanent],
// except 401 and 403: bad credentials fail every call, and should open the breaker.
func ByHTTPStatus(status int, err error) error {
	switch status {
	case http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusInternalServerError,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return Transient(err)
	case http.StatusUnauthorized, http.StatusForbidden:
		return err
	}
	if status/100 == 4 {
		return Permanent(err)
	}
	return err
}

// Do makes the call without a breaker, and returns its last error. It starts
// no delay that would end after ctx's deadline.
func (r Retry) Do(ctx context.Context, call func(context.Context) error) error {
	return r.retryWhile(ctx, call, func() bool { return true })
}

func (r Retry) retryWhile(ctx context.Context, call func(context.Context) error, canRetry func() bool) error {
	if r.Attempts < 0 || r.Base < 0 {
		return fmt.Errorf("retry: Attempts (%d) and Base (%v) must not be negative", r.Attempts, r.Base)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	// 3/4 of the delay ± 1/3 of that is equal jitter: from half of the delay to all of it.
	delays := backoff.ExponentialBackOff{
		InitialInterval:     cmp.Or(r.Base, 100*time.Millisecond) / 4 * 3,
		MaxInterval:         time.Minute / 4 * 3,
		RandomizationFactor: 1.0 / 3,
		Multiplier:          2,
	}
	for retriesLeft := cmp.Or(r.Attempts, 3) - 1; ; retriesLeft-- {
		err := call(ctx)
		if err == nil || retriesLeft == 0 || !r.isRetryable(err) || !canRetry() || !sleepWithinDeadline(ctx, delays.NextBackOff()) {
			return err
		}
	}
}

func (r Retry) isRetryable(err error) bool {
	if _, inconclusive := errors.AsType[*inconclusiveError](err); inconclusive || IsPermanent(err) || errors.Is(err, ErrOpen) {
		return false
	}
	if r.If == nil {
		return IsTransient(err)
	}
	return r.If(err)
}

// sleepWithinDeadline sleeps for d and reports whether ctx is still active. It
// returns false at once if ctx's deadline is within d.
func sleepWithinDeadline(ctx context.Context, d time.Duration) bool {
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= d {
		return false
	}
	return wait.For(ctx, d) == nil
}
