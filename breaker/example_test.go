package breaker_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/fnguard/fnguard/breaker"
)

func Example() {
	payments := breaker.New("payments", breaker.Settings{Failures: 2})
	charge := func(context.Context) error { return errors.New("timeout") }

	for range 3 {
		err := payments.Do(context.Background(), charge)
		if open, ok := errors.AsType[*breaker.OpenError](err); ok {
			fmt.Println("not called; retry in", open.RetryAfter.Round(10*time.Second))
			continue
		}
		fmt.Println(err)
	}
	// Output:
	// timeout
	// timeout
	// not called; retry in 10s
}

func ExamplePanel_ForceOpen() {
	ctx := context.Background()
	registry := breaker.NewPanel(breaker.Options{Logger: slog.New(slog.DiscardHandler)})
	mail := registry.Breaker("mail", breaker.Settings{})
	send := func(context.Context) error { return nil }

	_ = registry.ForceOpen(ctx, "mail")
	fmt.Println(errors.Is(mail.Do(ctx, send), breaker.ErrOpen))
	_ = registry.Reset(ctx, "mail")
	fmt.Println(mail.Do(ctx, send))
	// Output:
	// true
	// <nil>
}

func ExampleRetry() {
	statuses := []int{503, 404}
	err := breaker.Retry{}.Do(context.Background(), func(context.Context) error {
		status := statuses[0]
		statuses = statuses[1:]
		return breaker.ByHTTPStatus(status, fmt.Errorf("HTTP %d", status))
	})
	fmt.Println(err, breaker.IsPermanent(err))
	// Output: HTTP 404 true
}
