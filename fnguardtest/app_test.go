package fnguardtest_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fnguard/fnguard"
	"github.com/fnguard/fnguard/callable"
	"github.com/fnguard/fnguard/fnguardtest"
	"github.com/fnguard/fnguard/limiter"
)

func init() {
	fnguard.Callable("whoAndWhen", func(ctx context.Context, req callable.Request[callable.Ignored]) (string, error) {
		return fmt.Sprint(req.User.UID, " ", req.User.Claim("tier"), " ", fnguard.Now(ctx).Format(time.DateTime)), nil
	}, fnguard.Options{Limits: []fnguard.Limit{fnguard.ByUser(limiter.PerDay(1))}})

	fnguard.Callable("countTo", func(_ context.Context, req callable.Request[int]) (string, error) {
		for i := 1; i <= req.Data; i++ {
			if i == 3 {
				return "", callable.Errorf(callable.OutOfRange, "too far")
			}
			if err := req.Send(i); err != nil {
				return "", err
			}
		}
		return "done", nil
	}, fnguard.Options{})
}

func TestEachAppHasItsOwnClockAndCounters(t *testing.T) {
	for days := 2; days < 6; days++ {
		t.Run(fmt.Sprint(days), func(t *testing.T) {
			t.Parallel()
			app := fnguardtest.New(t)
			alice := app.User("alice")
			var got string
			if err := alice.WithClaim("tier", "gold").Call("whoAndWhen", nil, &got); err != nil || got != "alice gold 2030-01-01 12:00:00" {
				t.Errorf("got %q, %v", got, err)
			}
			if err := alice.Call("whoAndWhen", nil, nil); callable.CodeOf(err) != callable.ResourceExhausted {
				t.Errorf("the second call got %v", err)
			}
			app.Advance(time.Duration(days) * 24 * time.Hour)
			if err := alice.Call("whoAndWhen", nil, &got); err != nil || got != fmt.Sprintf("alice  2030-01-0%d 12:00:00", 1+days) {
				t.Errorf("got %q, %v", got, err)
			}
		})
	}
}

func TestStream(t *testing.T) {
	t.Parallel()
	alice := fnguardtest.New(t).User("alice")
	var messages []int
	var result string
	if err := alice.Stream("countTo", 1, &messages, &result); err != nil || !slices.Equal(messages, []int{1}) || result != "done" {
		t.Errorf("got %v, %q, %v", messages, result, err)
	}
	if err := alice.Stream("countTo", 5, &messages, nil); callable.CodeOf(err) != callable.OutOfRange || !slices.Equal(messages, []int{1, 2}) {
		t.Errorf("got %v, %v", messages, err)
	}
}

func TestTheEnvironmentIsNotRead(t *testing.T) {
	t.Setenv("REDIS_HOST", "127.0.0.1:1")
	t.Setenv("FIRESTORE_EMULATOR_HOST", "127.0.0.1:1")
	t.Setenv("FIREBASE_AUTH_EMULATOR_HOST", "127.0.0.1:1")
	ctx := fnguardtest.New(t).Context()
	_, redis := fnguard.Redis(ctx)
	_, firestore := fnguard.Firestore(ctx)
	_, auth := fnguard.Auth(ctx)
	for _, err := range []error{redis, firestore, auth} {
		if !errors.Is(err, fnguard.ErrAbsent) {
			t.Errorf("got %v, expected ErrAbsent", err)
		}
	}
}

// fatalRecorder is a testing.TB that records the message of a fatal error.
type fatalRecorder struct {
	testing.TB
	message chan string
}

func (s fatalRecorder) Fatal(args ...any) { s.Fatalf("%s", fmt.Sprint(args...)) }

func (s fatalRecorder) Fatalf(format string, args ...any) {
	s.message <- fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestMisuseStopsTheTest(t *testing.T) {
	t.Parallel()
	for expected, misuse := range map[string]func(testing.TB){
		`no function is named "typo"`: func(t testing.TB) { _ = fnguardtest.New(t).Anonymous().Call("typo", nil, nil) },
		"cannot unmarshal":            func(t testing.TB) { _ = fnguardtest.New(t).User("a").Call("countTo", 0, new(int)) },
		"must start with demo-":       func(t testing.TB) { fnguardtest.New(t, fnguardtest.Setting("GOOGLE_CLOUD_PROJECT", "shop")) },
	} {
		s := fatalRecorder{t, make(chan string, 1)}
		go func() {
			defer close(s.message)
			misuse(s)
		}()
		if reason := <-s.message; !strings.Contains(reason, expected) {
			t.Errorf("got %q, expected %q", reason, expected)
		}
	}
}
