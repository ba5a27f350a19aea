package wait

import (
	"context"
	"fmt"
	"os"
	"time"
)

// tickInterval is the unit in which [Receive] counts time.
const tickInterval = 50 * time.Millisecond

// Receive returns the next value from results, or an error that wraps
// os.ErrDeadlineExceeded after timeout.
//
// It counts ticks of a timer instead of reading the clock. A process that is
// descheduled or has no CPU allocated misses ticks, so it does not mistake its own
// delay for a server's. If hasProgress is not nil, it is called on every tick, and
// restarts the timeout by returning true.
func Receive[T any](ctx context.Context, results <-chan T, timeout time.Duration, hasProgress func() bool) (result T, _ error) {
	timer := time.NewTimer(min(timeout, tickInterval))
	defer timer.Stop()
	for remaining := timeout; remaining > 0; timer.Reset(min(remaining, tickInterval)) {
		select {
		case result = <-results:
			return result, nil
		case <-ctx.Done():
			return result, ctx.Err()
		case <-timer.C:
		}
		if remaining -= tickInterval; hasProgress != nil && hasProgress() {
			remaining = timeout
		}
	}
	return result, fmt.Errorf("no reply within %v: %w", timeout, os.ErrDeadlineExceeded)
}
