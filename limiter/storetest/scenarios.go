package storetest

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fnguard/fnguard/limiter"
)

func (h harness) testSeveralKeys(t *testing.T) {
	l, key := h.newLimiter(), newKeyGroup()
	tenant := limiter.Check{Key: key("tenant"), Rule: limiter.PerMinute(3)}
	call := func(user string) limiter.Decision {
		d, err := l.AllowAll(t.Context(), 1, limiter.Check{Key: key(user), Rule: limiter.PerMinute(2)}, tenant)
		if err != nil {
			t.Fatal(err)
		}
		return d
	}
	for i, expected := range []struct{ user, rejectedBy string }{{"a", ""}, {"a", ""}, {"a", "a"}, {"b", ""}, {"b", "tenant"}} {
		if d := call(expected.user); d.Allowed != (expected.rejectedBy == "") || !d.Allowed && d.Key != key(expected.rejectedBy) {
			t.Fatalf("call %d: got %+v, expected %+v", i, d, expected)
		}
	}
	if d, err := l.Peek(t.Context(), key("b"), limiter.PerMinute(2)); err != nil || d.Remaining != 1 {
		t.Errorf("the tenant's rejection charged the user: %+v, %v", d, err)
	}
}

func (h harness) testCompositeRequests(t *testing.T) {
	for _, rule := range []limiter.Rule{limiter.PerMinute(9), limiter.PerMinute(9).Exact()} {
		l, key := h.newLimiter(), newKeyGroup()
		newChecks := func(name string) []limiter.Check { return []limiter.Check{{Key: key(name), Rule: rule}} }
		assertCharged := func(name string, remaining int) {
			d, err := l.AllowEither(t.Context(), newChecks("condition")[0], newChecks("first"), newChecks("second"))
			if err != nil || d.Key != key(name) || d.Remaining != remaining {
				t.Fatalf("%v: got %+v, %v; expected %d left on %s", rule, d, err, remaining, name)
			}
		}
		apply := func(changes limiter.Changes) {
			if err := l.Apply(t.Context(), changes); err != nil {
				t.Fatal(err)
			}
		}
		assertCharged("first", 8)
		assertCharged("first", 7)
		apply(limiter.Changes{Block: newChecks("condition"), Refund: newChecks("first")})
		assertCharged("second", 8)
		apply(limiter.Changes{Reset: newChecks("second")})
		assertCharged("second", 8)
		apply(limiter.Changes{Reset: newChecks("condition")})
		assertCharged("first", 7)
	}
}

func (h harness) testAnyKey(t *testing.T) {
	h.clock.Advance(24 * hour) // these keys are the same in every run
	long := strings.Repeat("x", 1<<20)
	keys := []string{
		"", ".", "..", "a/b", "a/b/c", "__x__", "\x00", "a\x00", "a", "A", "\xff", "\xfe", "\uFFFD", "{}", "{a}", "{a}b", "}{", "a b\r\n",
		long, long + "y", limiter.Key("a_b", "c"), limiter.Key("a", "b_c"), limiter.Key("a:b", "c"), limiter.Key("a", "b:c"),
	}
	l := h.newLimiter()
	for _, expected := range []bool{true, false} {
		for _, key := range keys {
			if d, err := l.Allow(t.Context(), key, limiter.PerMinute(1)); err != nil || d.Allowed != expected {
				t.Errorf("key %.20q: allowed is %v (%v), expected %v", key, d.Allowed, err, expected)
			}
		}
	}
}

// testInstances alternates between instances on one key, with clocks that disagree.
func (h harness) testInstances(t *testing.T) {
	for _, size := range []int{1, 2, 4} {
		var instances []*limiter.Limiter
		for i := range size {
			skewed := func() time.Time { return h.clock.Now().Add(time.Duration(i) * 10 * sec) }
			instances = append(instances, limiter.New(h.open(), limiter.WithClock(skewed)))
		}
		key, admitted := newKeyGroup()("key"), 0
		for i := range 12 {
			d, err := instances[i%size].Allow(t.Context(), key, limiter.Per(5, 5*sec))
			if err != nil {
				t.Fatal(err)
			}
			if d.Allowed {
				admitted++
			}
		}
		if admitted != 5 {
			t.Errorf("%d instances admitted %d calls, expected 5", size, admitted)
		}
	}
}

// testBurst sends parallel calls on one key through four instances, while other
// callers, on a rule of their own, time out in the same batches.
func (h harness) testBurst(t *testing.T) {
	instances := []*limiter.Limiter{h.newLimiter(), h.newLimiter(), h.newLimiter(), h.newLimiter()}
	for rule, expected := range map[limiter.Rule]int64{
		limiter.PerMinute(30):               30,
		limiter.PerMinute(30).FixedWindow(): 30,
		limiter.PerMinute(10).Exact():       10,
		limiter.Bucket(1, sec, 30):          30,
		limiter.PerMinute(1_000_000):        200,
	} {
		key := newKeyGroup()("key")
		var admitted atomic.Int64
		var wg sync.WaitGroup
		for i := range 200 {
			l := instances[i%len(instances)]
			wg.Go(func() {
				d, err := l.Allow(t.Context(), key, rule)
				if err != nil {
					t.Error(err)
				}
				if d.Allowed {
					admitted.Add(1)
				}
			})
			wg.Go(func() {
				shortCtx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*10*time.Microsecond)
				defer cancel()
				_, _ = l.Allow(shortCtx, key, limiter.PerHour(1_000_000))
			})
		}
		wg.Wait()
		if admitted.Load() != expected {
			t.Errorf("%v: admitted %d of 200, expected %d", rule, admitted.Load(), expected)
		}
	}
}
