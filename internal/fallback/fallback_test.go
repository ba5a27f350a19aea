package fallback_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fnguard/fnguard/internal/fallback"
)

var errDown, errIgnored = errors.New("down"), errors.New("ignored")

func TestBreakerTimeline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var changes []error
		b := fallback.NewBreaker(fallback.Options{
			Threshold: 2, Cooldown: time.Second,
			Ignore:   func(err error) bool { return errors.Is(err, errIgnored) },
			OnChange: func(err error) { changes = append(changes, err) },
		})
		for i, step := range []struct {
			delay            time.Duration
			result, expected error
		}{
			{0, errDown, errDown},
			{0, nil, nil},
			{0, errDown, errDown},
			{0, errIgnored, errIgnored},
			{0, errDown, errDown},
			{time.Second - 1, nil, fallback.ErrCooldown},
			{1, errDown, errDown},
			{0, nil, fallback.ErrCooldown},
			{time.Second, nil, nil},
			{0, nil, nil},
		} {
			time.Sleep(step.delay)
			if err := b.Execute(t.Context(), func() error { return step.result }); !errors.Is(err, step.expected) {
				t.Fatalf("step %d: got %v, expected %v", i, err, step.expected)
			}
		}
		if expected := []error{errDown, nil}; !slices.Equal(changes, expected) {
			t.Errorf("OnChange got %v, expected %v", changes, expected)
		}
	})
}

func TestOverlappingFailuresCountOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := fallback.NewBreaker(fallback.Options{Threshold: 2, Cooldown: time.Hour})
		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() { b.Execute(t.Context(), func() error { time.Sleep(time.Second); return errDown }) })
		}
		wg.Wait()
		if err := b.Execute(t.Context(), func() error { return nil }); err != nil {
			t.Errorf("after three overlapping failures: %v", err)
		}
	})
}

func TestExecuteUsesTheSecondaryOnlyForAStoreFailure(t *testing.T) {
	canceledCtx, cancel := context.WithCancel(t.Context())
	cancel()
	b := fallback.NewBreaker(fallback.Options{Threshold: 1, Cooldown: time.Hour})
	for i, step := range []struct {
		ctx      context.Context
		result   error
		expected string
	}{
		{canceledCtx, context.Canceled, "primary"},
		{t.Context(), nil, "primary"},
		{t.Context(), errDown, "secondary"},
		{t.Context(), nil, "secondary"},
	} {
		got, _ := fallback.Execute(step.ctx, b,
			func() (string, error) { return "primary", step.result },
			func() (string, error) { return "secondary", nil })
		if got != step.expected {
			t.Errorf("step %d: answered by the %s, expected the %s", i, got, step.expected)
		}
	}
}
