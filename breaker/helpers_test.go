package breaker_test

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fnguard/fnguard/breaker"
	"github.com/fnguard/fnguard/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var errDown = errors.New("the dependency is down")

func succeed(context.Context) error { return nil }
func fail(context.Context) error    { return errDown }

// instance is one of several processes, with one breaker named "db".
type instance struct {
	t *testing.T
	*breaker.Panel
	*breaker.Breaker
}

func newInstance(t *testing.T, settings breaker.Settings, stores ...breaker.Store) instance {
	registry := breaker.NewPanel(breaker.Options{Stores: stores, Logger: slog.New(slog.DiscardHandler)})
	return instance{t, registry, registry.Breaker("db", settings)}
}

func (in instance) call(call func(context.Context) error) error { return in.Do(in.t.Context(), call) }

// assertAdmits makes the call n times, and requires the breaker to admit each.
func (in instance) assertAdmits(n int, call func(context.Context) error) {
	in.t.Helper()
	for i := range n {
		if err := in.call(call); errors.Is(err, breaker.ErrOpen) {
			in.t.Fatalf("call %d of %d: %v", i+1, n, err)
		}
	}
}

// assertRejects requires a rejection, and returns its RetryAfter.
func (in instance) assertRejects() time.Duration {
	in.t.Helper()
	err := in.call(func(context.Context) error { return errors.New("the call was made") })
	open, ok := errors.AsType[*breaker.OpenError](err)
	if !ok || !errors.Is(err, breaker.ErrOpen) || open.Name != "db" {
		in.t.Fatalf("got %v, expected a rejection", err)
	}
	return open.RetryAfter
}

// startCall starts a call that lasts until the function returned gives it a result.
func (in instance) startCall() (end func(error)) {
	result := make(chan error)
	go func() { _ = in.call(func(context.Context) error { return <-result }) }()
	synctest.Wait()
	return func(err error) {
		result <- err
		synctest.Wait()
	}
}

func (in instance) getStatus() breaker.Status {
	in.t.Helper()
	list, err := in.Status(in.t.Context())
	if err != nil || len(list) != 1 {
		in.t.Fatalf("Status() = %v, %v; expected one breaker", list, err)
	}
	return list[0]
}

func (in instance) assertState(expected breaker.State) {
	in.t.Helper()
	if got := in.getStatus().State; got != expected {
		in.t.Fatalf("the state is %s, expected %s", got, expected)
	}
}

// fakeStore is a store that works under synctest's clock.
type fakeStore struct {
	mu             sync.Mutex
	entries        map[string]string
	skew           time.Duration
	delay          time.Duration
	down           bool
	roundTripCount int
}

func newFakeStore() *fakeStore { return &fakeStore{entries: map[string]string{}} }

func (s *fakeStore) roundTrip(operation func()) error {
	time.Sleep(s.delay)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.roundTripCount++; s.down {
		return errors.New("the store is down")
	}
	operation()
	return nil
}

func (s *fakeStore) Load(_ context.Context, name string) (e breaker.Entry, err error) {
	err = s.roundTrip(func() {
		e = breaker.Entry{Data: s.entries[name], Revision: s.entries[name], Now: time.Now().Add(s.skew)}
	})
	return e, err
}

func (s *fakeStore) Swap(_ context.Context, name, revision, data string) (swapped bool, err error) {
	err = s.roundTrip(func() {
		if swapped = s.entries[name] == revision; swapped {
			s.entries[name] = data
		}
	})
	return swapped, err
}

func (s *fakeStore) Names(context.Context) (names []string, err error) {
	err = s.roundTrip(func() { names = slices.Collect(maps.Keys(s.entries)) })
	return names, err
}
