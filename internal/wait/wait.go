// Package wait sleeps under a context, and rounds a wait time for clients.
package wait

import (
	"context"
	"time"
)

// For sleeps for d. If ctx ends first, it returns ctx's error.
func For(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// CeilSeconds rounds d up to whole seconds, so that a client that waits that
// long does not retry too early. A negative d gives 0.
func CeilSeconds(d time.Duration) int64 { return int64((max(d, 0) + time.Second - 1) / time.Second) }
