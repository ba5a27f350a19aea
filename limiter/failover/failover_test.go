package failover_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/fnguard/fnguard/internal/testenv"
	"github.com/fnguard/fnguard/limiter"
	"github.com/fnguard/fnguard/limiter/driver"
	"github.com/fnguard/fnguard/limiter/failover"
	"github.com/fnguard/fnguard/limiter/firestorestore"
	"github.com/fnguard/fnguard/limiter/storetest"
)

func TestConformance(t *testing.T) {
	run := func(t *testing.T, f *fixture) {
		storetest.Run(t, f.clock, 4, func() limiter.Store { return f.newStore(f.redis, firestorestore.New(f.firestore), longTimeoutOptions) })
	}
	runOnBothTopologies(t, run)
	t.Run("miniredis", func(t *testing.T) {
		f := newFixture(t)
		f.redis = f.connectRedis(miniredis.RunT(t).Addr())
		run(t, f)
	})
}

// waitingStore counts the updates that a call waits for. Those in the background
// have a deadline, which the test's calls do not.
type waitingStore struct {
	failover.DurableStore
	waitCount atomic.Int64
}

func (s *waitingStore) Update(ctx context.Context, req *driver.Request, change func(driver.Micros, []*driver.Record)) error {
	if _, isBackground := ctx.Deadline(); !isBackground {
		s.waitCount.Add(1)
	}
	return s.DurableStore.Update(ctx, req, change)
}

func TestACallerWithinTheLimitNeverWaitsForFirestore(t *testing.T) {
	runOnBothTopologies(t, func(t *testing.T, f *fixture) {
		f.ageRedis()
		for rule, expectedWrites := range map[limiter.Rule]int64{thirty: 5, thirty.FixedWindow(): 5, thirtyTokens: 5, limiter.PerHour(5): 5, limiter.PerHour(8): 4} {
			durable := &waitingStore{DurableStore: firestorestore.New(f.firestore)}
			on, reads, writes := f.newInstance(f.redis, durable, longTimeoutOptions), f.readCount.Load(), f.writeCount.Load()
			for i := range rule.Limit() {
				if i == maxUnsynced-1 && rule.Limit() == 30 && f.readCount.Load() != reads {
					t.Errorf("%v: a key within its share read Firestore", rule)
				}
				f.assertAdmitted("within the limit", 1, on, 1, rule.String(), rule)
			}
			f.assertAdmitted("past the limit", 0, on, 5, rule.String(), rule)
			if waits, writes := durable.waitCount.Load(), f.writeCount.Load()-writes; waits != 0 || writes != expectedWrites {
				t.Errorf("%v: %d waits and %d writes, expected 0 and %d", rule, waits, writes, expectedWrites)
			}
		}
	})
}

func TestANewEpochLoadsEachKeyOnce(t *testing.T) {
	f := newFixture(t)
	f.assertAdmitted("in a new epoch", maxUnsynced-1, f.newInstances(3), maxUnsynced-1, "key", thirty)
	if reads, writes := f.readCount.Load(), f.writeCount.Load(); reads != 1 || writes != 0 {
		t.Errorf("%d reads and %d writes, expected 1 and 0", reads, writes)
	}
}

func TestAnAbandonedCheckpointIsRepeatedByTheNextCaller(t *testing.T) {
	f := newFixture(t)
	f.ageRedis()
	crashing := f.newInstanceWithoutFirestore()
	f.assertAdmitted("the share", maxUnsynced, crashing, maxUnsynced, "optimistic", thirty)
	if _, err := crashing[0].AllowN(t.Context(), "suspending", maxUnsynced+1, thirty); !errors.Is(err, limiter.ErrUnavailable) {
		t.Fatalf("the call that suspended the key gave %v", err)
	}
	f.clock.Advance(time.Second)
	f.assertAdmitted("after an optimistic one", 30-maxUnsynced, f.newInstances(1), 40, "optimistic", thirty)
	f.assertAdmitted("after a suspending one", 30, f.newInstances(1), 40, "suspending", thirty)
}

// interruptedStore calls afterUpdate before each update returns.
type interruptedStore struct {
	failover.DurableStore
	afterUpdate func()
}

func (s interruptedStore) Update(ctx context.Context, req *driver.Request, change func(driver.Micros, []*driver.Record)) error {
	defer s.afterUpdate()
	return s.DurableStore.Update(ctx, req, change)
}

func TestAWaitingCallNeedsNoWriteOnceItsKeyIsExhausted(t *testing.T) {
	f := newFixture(t)
	f.assertAdmitted("without Redis", 3, f.newInstanceWithoutRedis(), 3, "key", thirty)
	durable := interruptedStore{firestorestore.New(f.firestore), sync.OnceFunc(func() {
		f.clock.Advance(time.Second)
		f.assertAdmitted("on another instance", 27, f.newInstances(1), 28, "key", thirty)
	})}
	if d, err := f.newInstance(f.redis, durable, longTimeoutOptions)[0].Allow(t.Context(), "key", thirty); err != nil || d.Allowed || d.Store != "redis" {
		t.Errorf("got %+v, %v; expected a rejection from Redis", d, err)
	}
}

func TestOnlyTheFirstCallWaitsForASilentRedis(t *testing.T) {
	f := newFixture(t)
	proxy := testenv.NewProxy(t, f.server.Addr)
	client := redis.NewClient(&redis.Options{Addr: proxy.Addr, ReadTimeout: -1}) // only the store's own timeout ends a read
	defer client.Close()
	l := f.newInstance(client, firestorestore.New(f.firestore), failover.Options{RetryAfter: time.Hour, Logger: longTimeoutOptions.Logger})[0]
	proxy.AddToxic(`{"type": "timeout", "attributes": {"timeout": 0}}`)
	for range 2 {
		if d, err := l.Allow(t.Context(), "key", thirty); err != nil || !d.Allowed || d.Store != "firestore" {
			t.Errorf("got %+v, %v, expected a decision from Firestore", d, err)
		}
		proxy.ResetToxics() // a call that tried Redis now would be decided by it
	}
}

// logBuffer collects what a store logs.
type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(line)
}

func (b *logBuffer) newOptions() failover.Options {
	opts := longTimeoutOptions
	opts.Logger = slog.New(slog.NewTextHandler(b, nil))
	return opts
}

func (b *logBuffer) findEvents(event string) []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return regexp.MustCompile(`event=`+event+` \S+`).FindAllString(b.text.String(), -1)
}

func TestEachChangeOfStoreLogsOneLine(t *testing.T) {
	f, log := newFixture(t), new(logBuffer)
	on := f.newInstance(f.redis, firestorestore.New(f.firestore), log.newOptions())
	for i, maxMemory := range []string{"0", "1", "0"} { // with one byte, Redis rejects writes
		f.redis.ConfigSet(t.Context(), "maxmemory", maxMemory)
		f.callConcurrently(on, 40, fmt.Sprint(i), thirty)
		f.callSequentially(on, 40, fmt.Sprint("sequential", i), thirty)
	}
	expected := []string{"event=limiter_store_changed store=firestore", "event=limiter_store_changed store=redis"}
	if got := log.findEvents("limiter_store_changed"); !slices.Equal(got, expected) {
		t.Errorf("logged %q, expected %q", got, expected)
	}
}

// sharedFailureStore fails once every caller has arrived, as a shared commit does.
type sharedFailureStore struct {
	failingStore
	callers *sync.WaitGroup
}

func (s sharedFailureStore) Do(context.Context, *driver.Request) (driver.Result, error) {
	s.callers.Done()
	s.callers.Wait()
	return driver.Result{}, errOutage
}

func TestOneFailedCommitCountsAsOneFailure(t *testing.T) {
	f, log, callers := newFixture(t), new(logBuffer), new(sync.WaitGroup)
	on := f.newInstance(f.redis, sharedFailureStore{callers: callers}, log.newOptions())
	for commitCount, expectedLines := range []int{0, 0, 1} {
		callers.Add(3)
		got := f.callConcurrently(on, 3, "key", thirty.Exact())
		if events := log.findEvents("limiter_ledger_changed"); got.unavailable != 3 || len(events) != expectedLines {
			t.Errorf("failed commit %d: got %+v, and the breaker logged %q", commitCount+1, got, events)
		}
	}
}

func TestSeveralKeysOnACluster(t *testing.T) {
	f := newFixture(t)
	l := f.newInstance(testenv.RedisCluster(t), firestorestore.New(f.firestore), longTimeoutOptions)[0]
	if _, err := l.AllowAll(t.Context(), 1, limiter.Check{Key: "a", Rule: thirty}, limiter.Check{Key: "b", Rule: thirty}); !errors.Is(err, driver.ErrUnsupported) {
		t.Errorf("keys in different slots gave %v", err)
	}
	if d, err := l.AllowAll(t.Context(), 1, limiter.Check{Key: "a", Rule: thirty.Exact()}, limiter.Check{Key: "b", Rule: thirty.Exact()}); err != nil || !d.Allowed {
		t.Errorf("exact rules on keys in different slots gave %+v, %v", d, err)
	}
}

func TestOnARing(t *testing.T) {
	f := newFixture(t)
	ring := redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": f.server.Addr, "b": testenv.Redis(t).Addr}})
	defer ring.Close()
	on := instances{limiter.New(failover.New(ring, firestorestore.New(testenv.Firestore(t)), longTimeoutOptions))}
	for _, key := range []string{"1", "2", "3", "4"} {
		f.assertAdmitted("on a ring", 8, on, 10, key, limiter.PerHour(8))
	}
}
