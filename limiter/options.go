package limiter

import (
	"context"
	"log/slog"
	"time"
)

// An Option configures a Limiter.
type Option func(*Limiter)

// WithLogger sets where the limiter reports shadow rejections and calls that
// it decides without its store, each at most once in ten seconds. The default is slog.Default.
func WithLogger(logger *slog.Logger) Option {
	return func(l *Limiter) { l.logger = logger }
}

// WithClock replaces time.Now, for tests that also move their store's clock.
// Counting never uses it: it only times latency and the rejection cache.
func WithClock(now func() time.Time) Option {
	return func(l *Limiter) { l.now = now }
}

// WithObserver has observe called with every attempt to admit a call, on the
// caller's goroutine. It must be fast. Several observers run in order.
func WithObserver(observe func(context.Context, Event)) Option {
	return func(l *Limiter) { l.observers = append(l.observers, observe) }
}

// An Event is one attempt to admit a call.
type Event struct {
	// Decision has the rule and the store. If Err is set, it has only the first
	// check's Key and Rule.
	Decision
	Err     error
	Latency time.Duration
	// Cached is set if a recent rejection was repeated without a call to the store.
	Cached bool
}

// Outcome is "allowed", "shadowed", "refused", "blocked" or "error".
func (e Event) Outcome() string {
	switch {
	case e.Err != nil:
		return "error"
	case e.Blocked:
		return "blocked"
	case !e.Allowed:
		return "refused"
	case e.Shadowed:
		return "shadowed"
	}
	return "allowed"
}
