package breaker_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fnguard/fnguard/breaker"
)

// runOnTwoInstances runs a scenario on two instances that share a store.
func runOnTwoInstances(t *testing.T, scenario func(t *testing.T, a, b instance, store *fakeStore)) {
	synctest.Test(t, func(t *testing.T) {
		store := newFakeStore()
		store.skew = -time.Hour // only the store's clock may matter
		scenario(t, newInstance(t, breaker.Settings{}, store), newInstance(t, breaker.Settings{}, store), store)
	})
}

func TestOpensEverywhereWithinASecond(t *testing.T) {
	runOnTwoInstances(t, func(t *testing.T, a, b instance, store *fakeStore) {
		b.assertAdmits(1, succeed)
		a.assertAdmits(5, fail)
		newInstance(t, breaker.Settings{}, store).assertRejects()
		time.Sleep(time.Second)
		if wait := b.assertRejects(); wait != 9*time.Second {
			t.Fatalf("the wait is %v, expected 9s", wait)
		}
		expected := breaker.Status{Name: "db", State: breaker.Open, Failures: 5}
		got := b.getStatus()
		if expected.NextAttempt = got.NextAttempt; got != expected || time.Until(got.NextAttempt) != 9*time.Second+store.skew {
			t.Fatalf("status %+v", got)
		}
		time.Sleep(9 * time.Second)
		b.assertState(breaker.HalfOpen)
	})
}

func TestClosedBreakerReadsTheStoreTwiceASecond(t *testing.T) {
	runOnTwoInstances(t, func(t *testing.T, a, _ instance, store *fakeStore) {
		for range 10_000 {
			a.assertAdmits(1, succeed)
			time.Sleep(time.Millisecond)
		}
		if store.roundTripCount > 21 {
			t.Fatalf("%d round trips in 10 s, expected two a second", store.roundTripCount)
		}
	})
}

func TestProbeLeaseExpires(t *testing.T) {
	runOnTwoInstances(t, func(_ *testing.T, a, b instance, _ *fakeStore) {
		a.assertAdmits(5, fail)
		time.Sleep(10 * time.Second)
		endLostProbe := a.startCall()
		time.Sleep(9 * time.Second)
		b.assertRejects()

		time.Sleep(time.Second)
		endProbe := b.startCall()
		endLostProbe(errDown) // too late to count
		b.assertState(breaker.HalfOpen)
		endProbe(nil)
		b.assertAdmits(1, succeed)
		a.assertState(breaker.Closed)
	})
}

func TestLateTripDoesNotReopen(t *testing.T) {
	runOnTwoInstances(t, func(_ *testing.T, a, b instance, _ *fakeStore) {
		b.assertAdmits(4, fail)
		endFifth := b.startCall()
		a.assertAdmits(5, fail)
		time.Sleep(10 * time.Second)
		a.assertAdmits(2, succeed)
		endFifth(errDown)
		b.assertState(breaker.Closed)
		b.assertAdmits(4, fail)
	})
}

func TestForceOpenAndReset(t *testing.T) {
	runOnTwoInstances(t, func(t *testing.T, a, b instance, store *fakeStore) {
		a.assertAdmits(1, succeed)
		operator := breaker.NewPanel(breaker.Options{Stores: []breaker.Store{store}})
		if err := operator.ForceOpen(t.Context(), "bd"); !errors.Is(err, breaker.ErrUnknown) {
			t.Fatalf("a mistyped name gave %v", err)
		}
		if err := operator.ForceOpen(t.Context(), "db"); err != nil {
			t.Fatal(err)
		}
		time.Sleep(24 * time.Hour)
		a.assertRejects()
		b.assertRejects()
		if got, expected := a.getStatus(), (breaker.Status{Name: "db", State: breaker.Open, Forced: true}); got != expected {
			t.Fatalf("status %+v, expected %+v", got, expected)
		}

		if err := a.Reset(t.Context(), "db"); err != nil {
			t.Fatal(err)
		}
		a.assertAdmits(1, succeed)
		time.Sleep(time.Second)
		b.assertAdmits(1, succeed)
	})
}

func TestForceOpenWithoutAStore(t *testing.T) {
	in := newInstance(t, breaker.Settings{})
	if err := in.ForceOpen(t.Context(), "db"); err != nil {
		t.Fatal(err)
	}
	in.assertRejects()
	in.assertState(breaker.Open)
	if err := in.Reset(t.Context(), "db"); err != nil {
		t.Fatal(err)
	}
	in.assertAdmits(1, succeed)
}

func TestStateSurvivesAFlushOrCorruption(t *testing.T) {
	for _, corruptData := range []string{"", "{", `{"v":1,"state":"UNKNOWN","epoch":9000000000000000}`} {
		runOnTwoInstances(t, func(_ *testing.T, a, b instance, store *fakeStore) {
			a.assertAdmits(5, fail)
			store.entries["db"] = corruptData
			time.Sleep(time.Second)
			a.assertRejects()
			b.assertRejects()
		})
	}
}

func TestStoredFormat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newFakeStore()
		newInstance(t, breaker.Settings{}, store).assertAdmits(5, fail)
		expected := fmt.Sprintf(`{"v":1,"state":"OPEN","epoch":%d,"until":%q,"failures":5}`,
			time.Now().UnixMicro(), time.Now().Add(10*time.Second).Format(time.RFC3339Nano))
		if got := store.entries["db"]; got != expected {
			t.Errorf("stored %s, expected %s", got, expected)
		}
	})
}

func TestStateIsCopiedBetweenStores(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := newFakeStore(), newFakeStore()
		newColdInstance := func() instance { return newInstance(t, breaker.Settings{}, first, second) }
		a := newColdInstance()
		first.down = true
		a.assertAdmits(5, fail)
		if first.roundTripCount != 1 {
			t.Fatalf("the failed store was tried %d times, expected once", first.roundTripCount)
		}
		newColdInstance().assertRejects()
		newColdInstance().assertState(breaker.Open)
		if err := newColdInstance().ForceOpen(t.Context(), "db"); err == nil {
			t.Fatal("ForceOpen returned nil although one store was down")
		}
		time.Sleep(time.Second)
		a.assertRejects()

		first.down = false
		time.Sleep(time.Minute)
		a.assertRejects()
		newInstance(t, breaker.Settings{}, first).assertRejects()

		first.down, second.down = true, true
		if _, err := a.Status(t.Context()); err == nil {
			t.Fatal("Status returned nil although every store was down")
		}
	})
}

func TestIsolatedInstanceDoesNotUndoForceOpen(t *testing.T) {
	runOnTwoInstances(t, func(t *testing.T, a, b instance, store *fakeStore) {
		if err := a.ForceOpen(t.Context(), "db"); err != nil {
			t.Fatal(err)
		}
		store.down = true
		b.assertAdmits(5, fail)
		store.down = false
		time.Sleep(time.Minute)
		b.assertRejects()
		a.assertRejects()
	})
}

func TestSlowStoreDoesNotCountAsAFailure(t *testing.T) {
	runOnTwoInstances(t, func(t *testing.T, a, _ instance, store *fakeStore) {
		store.delay = 200 * time.Millisecond
		for range 5 {
			ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
			if err := a.Do(ctx, context.Cause); !errors.Is(err, context.DeadlineExceeded) {
				t.Fatalf("got %v", err)
			}
			cancel()
			time.Sleep(time.Second)
		}
		a.assertState(breaker.Closed)
	})
}

// callConcurrently has 100 callers on 10 instances call at once, and returns how many
// were admitted. Those are held until all the others have been rejected.
func callConcurrently(t *testing.T, settings breaker.Settings, store breaker.Store) int {
	var probes atomic.Int64
	var decided, finished sync.WaitGroup
	decided.Add(100)
	for range 10 {
		in := newInstance(t, settings, store)
		for range 10 {
			finished.Go(func() {
				err := in.call(func(context.Context) error {
					probes.Add(1)
					decided.Done()
					decided.Wait()
					return nil
				})
				if err != nil {
					decided.Done()
				}
			})
		}
	}
	finished.Wait()
	return int(probes.Load())
}

func TestOneProbeAtATime(t *testing.T) {
	runOnTwoInstances(t, func(t *testing.T, a, _ instance, store *fakeStore) {
		a.assertAdmits(5, fail)
		time.Sleep(10 * time.Second)
		for i, expected := range []int{1, 1, 100} {
			if got := callConcurrently(t, breaker.Settings{}, store); got != expected {
				t.Fatalf("round %d: %d calls were admitted, expected %d", i+1, got, expected)
			}
		}
	})
}
