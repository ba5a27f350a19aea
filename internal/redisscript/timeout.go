package redisscript

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// CallWithTimeout returns the result of command, which must use client, or an
// error once timeout has passed.
//
// Unless ContextTimeoutEnabled is set, go-redis ignores a deadline while it reads
// from an unresponsive server. The command then runs on its own goroutine, which
// may outlive the call.
func CallWithTimeout[T any](
	ctx context.Context, client redis.UniversalClient, timeout time.Duration, command func(context.Context) (T, error),
) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if observesDeadline(client) {
		return command(ctx)
	}
	return callInBackground(ctx, command)
}

func observesDeadline(client redis.UniversalClient) bool {
	single, ok := client.(*redis.Client)
	if !ok {
		return false
	}
	// A negative timeout, once go-redis has normalized it, disables socket deadlines.
	opts := single.Options()
	return opts.ContextTimeoutEnabled && opts.ReadTimeout >= 0 && opts.WriteTimeout >= 0
}

func callInBackground[T any](ctx context.Context, command func(context.Context) (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		value, err := command(ctx)
		done <- result{value, err}
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
		var zero T
		return zero, ctx.Err()
	}
}
