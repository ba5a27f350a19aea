package failover_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fnguard/fnguard/internal/testenv"
	"github.com/fnguard/fnguard/limiter"
	"github.com/fnguard/fnguard/limiter/failover"
	"github.com/fnguard/fnguard/limiter/firestorestore"
)

// A fault begins, and returns the function that ends it. Half of the instances
// reach Redis through the proxy.
type fault struct {
	begin func(f *fixture, proxy *testenv.Proxy) (end func())
	// losesData allows maxUnsynced extra calls. losesReplies lets Redis charge calls
	// that Firestore then decides again, so it has no lower bound.
	losesData, losesReplies bool
}

func addToxic(spec string) func(*fixture, *testenv.Proxy) func() {
	return func(_ *fixture, proxy *testenv.Proxy) func() {
		proxy.AddToxic(spec)
		return proxy.ResetToxics
	}
}

var faults = map[string]fault{
	"crash": {losesData: true, begin: func(f *fixture, _ *testenv.Proxy) func() {
		f.server.Kill()
		return f.server.Start
	}},
	"hang": {begin: func(f *fixture, _ *testenv.Proxy) func() {
		f.server.Pause()
		return f.server.Resume
	}},
	"flush": {losesData: true, begin: func(f *fixture, _ *testenv.Proxy) func() {
		f.flushRedis()
		return func() {}
	}},
	"writes rejected": {begin: func(f *fixture, _ *testenv.Proxy) func() {
		f.redis.ConfigSet(f.t.Context(), "maxmemory", "1")
		return func() { f.redis.ConfigSet(f.t.Context(), "maxmemory", "0") }
	}},
	"some are disconnected": {begin: addToxic(`{"type": "reset_peer", "stream": "upstream"}`)},
	"some time out":         {losesReplies: true, begin: addToxic(`{"type": "timeout", "attributes": {"timeout": 0}}`)},
	"some get late replies": {losesReplies: true, begin: addToxic(`{"type": "latency", "attributes": {"latency": 1200}}`)},
}

// Each case uses part of a limit, uses more during a fault, and then asks for far
// more than is left, on warm and cold instances. The clocks are real.
func TestBoundsHoldThroughEachRedisFault(t *testing.T) {
	t.Parallel()
	rules := []limiter.Rule{thirty, limiter.PerHour(101).FixedWindow(), thirtyTokens, limiter.PerHour(12).Exact()}
	for name, fault := range faults {
		for seed := range uint64(2) {
			t.Run(fmt.Sprint(name, ", seed ", seed), func(t *testing.T) {
				f, random := newFixture(t), rand.New(rand.NewPCG(seed, uint64(len(name))))
				proxy, db, opts := testenv.NewProxy(t, f.server.Addr), testenv.Firestore(t), longTimeoutOptions
				opts.ReplyTimeout, opts.RetryAfter = time.Second, time.Hour
				newPair := func() (pair instances) {
					for _, addr := range []string{f.server.Addr, proxy.Addr} {
						pair = append(pair, limiter.New(failover.New(newClient(t, addr), firestorestore.New(db), opts)))
					}
					return pair
				}
				admitted := map[limiter.Rule]int{}
				runLoad := func(on instances, fraction float64) {
					for _, rule := range rules {
						counts := f.callConcurrently(on, int(fraction*float64(rule.Limit())), rule.String(), rule)
						if admitted[rule] += counts.admitted; counts.unavailable > 0 {
							t.Errorf("%v: %d calls failed", rule, counts.unavailable)
						}
					}
				}

				warm := newPair()
				runLoad(warm, random.Float64()*0.7)
				end := fault.begin(f, proxy)
				runLoad(append(warm, newPair()...), 0.3+random.Float64()*float64(seed))
				end()
				runLoad(newPair(), 3)

				for _, rule := range rules {
					share := map[bool]int{false: rule.Limit() / 4}[rule == rule.Exact()]
					least, most := rule.Limit()-share, rule.Limit()+map[bool]int{true: share}[fault.losesData]
					if fault.losesReplies && share > 0 {
						least = 1
					}
					if admitted[rule] < least || admitted[rule] > most {
						t.Errorf("%v admitted %d, expected %d to %d", rule, admitted[rule], least, most)
					}
				}
			})
		}
	}
}

func TestASplitBrainAdmitsTheLimitOnce(t *testing.T) {
	runOnBothTopologies(t, func(t *testing.T, f *fixture) {
		f.ageRedis()
		for _, rule := range everyKind {
			f.assertAdmitted("with Firestore only", 30-maxUnsynced, f.newInstanceWithoutRedis(), 40, rule.String(), rule)
			f.assertAdmitted("with Redis only", maxUnsynced, f.newInstanceWithoutFirestore(), maxUnsynced, rule.String(), rule)
			f.clock.Advance(time.Second)
			if got := f.callSequentially(f.newInstanceWithoutFirestore(), 1, rule.String(), rule); got.unavailable != 1 {
				t.Errorf("%v: past its share, Redis gave %+v", rule, got)
			}
			f.clock.Advance(time.Second)
			f.assertAdmitted("after the partition", 0, f.newInstances(2), 10, rule.String(), rule)
		}
	})
}

func TestASplitBrainDividesABucketsRate(t *testing.T) {
	f, rule := newFixture(t), limiter.Bucket(1, time.Minute, 8)
	f.ageRedis()
	firestoreOnly, redisOnly := f.newInstanceWithoutRedis(), f.newInstanceWithoutFirestore()
	var inFirestore, inRedis int
	for range 1 + 40 {
		inFirestore += f.callSequentially(firestoreOnly, 7, "key", rule).admitted
		inRedis += f.callSequentially(redisOnly, 3, "key", rule).admitted
		f.clock.Advance(time.Minute + time.Millisecond)
	}
	if inFirestore != 6+30 || inRedis != 2+10 {
		t.Errorf("in 40 minutes Firestore admitted %d and Redis %d, expected 36 and 12", inFirestore, inRedis)
	}
}

func TestABucketWithoutAShareKeepsItsRateWithoutRedis(t *testing.T) {
	f := newFixture(t)
	on := f.newInstanceWithoutRedis()
	for range 8 {
		f.assertAdmitted("each minute", 1, on, 2, "key", limiter.Bucket(1, time.Minute, 1))
		f.clock.Advance(time.Minute)
	}
}

func TestAPartitionLeavesNoShortFixedWindow(t *testing.T) {
	f, rule := newFixture(t), limiter.PerMinute(8).FixedWindow()
	f.ageRedis()
	f.assertAdmitted("at 0 s, in Firestore", 6, f.newInstanceWithoutRedis(), 8, "key", rule)
	f.clock.Advance(30 * time.Second)
	f.assertAdmitted("at 30 s, in Redis", 1, f.newInstanceWithoutFirestore(), 1, "key", rule)
	f.clock.Advance(31 * time.Second)
	f.assertAdmitted("at 61 s", 7, f.newInstances(1), 10, "key", rule)
	f.clock.Advance(30 * time.Second)
	f.assertAdmitted("at 91 s, when Redis's window would have ended", 0, f.newInstances(1), 10, "key", rule)
}

func TestRedisLearnsWhatItMissed(t *testing.T) {
	f := newFixture(t)
	for _, rule := range everyKind {
		f.assertAdmitted("before", 3, f.newInstances(1), 3, rule.String(), rule)
		f.assertAdmitted("without Redis", 20, f.newInstanceWithoutRedis(), 20, rule.String(), rule)
		f.assertAdmitted("back on Redis", 7, f.newInstances(1), 40, rule.String(), rule)
	}
}

func TestOneInstancesFailureCostsOthersNothing(t *testing.T) {
	f := newFixture(t)
	f.ageRedis()
	proxy := testenv.NewProxy(t, f.server.Addr)
	opts := longTimeoutOptions
	opts.ReplyTimeout = 300 * time.Millisecond
	l := f.newInstance(f.connectRedis(proxy.Addr), firestorestore.New(f.firestore), opts)[0]
	isDecidedBy := func(store string) bool {
		d, err := l.Peek(t.Context(), "key", thirty)
		return err == nil && d.Store == store
	}
	testenv.WaitUntil(t, "the instance is on Redis", func() bool { return isDecidedBy("redis") })
	proxy.AddToxic(`{"type": "timeout", "attributes": {"timeout": 0}}`)
	testenv.WaitUntil(t, "it has timed out", func() bool { return isDecidedBy("firestore") })
	proxy.ResetToxics()
	testenv.WaitUntil(t, "it is back on Redis", func() bool { return isDecidedBy("redis") })

	reads := f.readCount.Load()
	for _, key := range []string{"key", "a", "b"} {
		f.assertAdmitted("on other instances", 3, f.newInstances(2), 3, key, thirty)
	}
	if reads = f.readCount.Load() - reads; reads != 0 {
		t.Errorf("they read Firestore %d times", reads)
	}
}

func TestWithoutFirestoreAKeyGetsItsShare(t *testing.T) {
	runOnBothTopologies(t, func(t *testing.T, f *fixture) {
		f.restoreBlocks()
		f.isFirestoreDown.Store(true)
		opts := longTimeoutOptions
		opts.RetryAfter = time.Hour
		on := f.newInstance(f.redis, firestorestore.New(f.firestore), opts)
		for _, key := range []string{"a", "b", "c"} { // these open the breaker
			f.assertAdmitted("a first call", 1, on, 1, key, thirty)
		}
		for _, rule := range everyKind {
			if got := f.callConcurrently(on, 40, rule.String(), rule); got != (outcomes{maxUnsynced, 40 - maxUnsynced}) {
				t.Errorf("%v: got %+v, expected %d admitted and the rest unavailable", rule, got, maxUnsynced)
			}
			f.assertAdmitted("with InOutage", 30, on, 40, "open "+rule.String(), rule.InOutage(limiter.CountInMemory))
		}
		if got := f.callSequentially(on, 1, "key", thirty.Exact()); got.unavailable != 1 {
			t.Errorf("an exact rule gave %+v", got)
		}

		f.isFirestoreDown.Store(false)
		for _, rule := range everyKind {
			f.assertAdmitted("after the outage", 30-maxUnsynced, f.newInstances(2), 40, rule.String(), rule)
			f.assertAdmitted("with InOutage, after it", 0, f.newInstances(2), 5, "open "+rule.String(), rule)
		}
		f.flushRedis()
		f.assertAdmitted("with InOutage, after a flush", 0, f.newInstances(2), 5, "open "+thirty.String(), thirty)
	})
}

func TestWithBothStoresDownEveryRuleFails(t *testing.T) {
	f := newFixture(t)
	f.isFirestoreDown.Store(true)
	if got := f.callSequentially(f.newInstanceWithoutRedis(), 2, "key", thirty); got.unavailable != 2 {
		t.Errorf("got %+v", got)
	}
}

func TestAFlushAfterAFirestoreOutageCostsOneShare(t *testing.T) {
	f := newFixture(t)
	f.ageRedis()
	on := f.newInstances(2)
	f.isFirestoreDown.Store(true)
	admitted := 0
	for range 20 {
		admitted += f.callSequentially(on, 1, "key", thirty).admitted
		f.clock.Advance(time.Second)
	}
	f.isFirestoreDown.Store(false)
	f.flushRedis()
	if admitted += f.callSequentially(f.newInstances(2), 60, "key", thirty).admitted; admitted != 30+maxUnsynced {
		t.Errorf("admitted %d, expected 37", admitted)
	}
}

func TestAnOutageThatEndsInAnEmptyRedisCostsOneShare(t *testing.T) {
	runOnBothTopologies(t, func(t *testing.T, f *fixture) {
		admitted := map[limiter.Rule]int{}
		runLoad := func(on instances, callCount int) {
			for _, rule := range everyKind {
				admitted[rule] += f.callSequentially(on, callCount, rule.String(), rule).admitted
			}
		}
		runLoad(f.newInstances(2), 13)
		runLoad(f.newInstanceWithoutRedis(), 40)
		f.flushRedis()
		runLoad(f.newInstances(2), 40)
		for rule, count := range admitted {
			if count != 30+6 { // the first 13 calls left 6 unsynced
				t.Errorf("%v admitted %d, expected 36", rule, count)
			}
		}
	})
}

func TestAnExhaustedKeySurvivesDataLoss(t *testing.T) {
	runOnBothTopologies(t, func(t *testing.T, f *fixture) {
		rules := slices.Concat(everyKind, []limiter.Rule{limiter.PerHour(1), thirty.Exact()})
		for _, rule := range rules {
			if got := f.callConcurrently(f.newInstances(5), 200, rule.String(), rule); got != (outcomes{admitted: rule.Limit()}) {
				t.Errorf("%v: a burst gave %+v", rule, got)
			}
		}
		f.flushRedis()
		for _, rule := range rules {
			f.assertAdmitted("without Redis", 0, f.newInstanceWithoutRedis(), 3, rule.String(), rule)
			f.assertAdmitted("on an empty Redis", 0, f.newInstances(2), 10, rule.String(), rule)
		}
	})
}

func TestBlocksAndResetsSurviveAFlush(t *testing.T) {
	runOnBothTopologies(t, func(t *testing.T, f *fixture) {
		on, rule := f.newInstances(1), limiter.PerMinute(30)
		f.assertAdmitted("before the reset", 30, on, 30, "reset", thirty)
		f.requireNoError(on[0].Reset(t.Context(), "reset"))
		f.requireNoError(on[0].Block(t.Context(), "blocked", time.Hour))
		f.flushRedis()
		f.assertAdmitted("the reset key", 30, on, 40, "reset", thirty)

		// The blocked key stays idle until Redis is older than its window, and loads no keys.
		f.clock.Advance(2 * time.Minute)
		reads := f.readCount.Load()
		if f.assertAdmitted("a new key", 1, on, 1, "new", rule); f.readCount.Load() != reads {
			t.Error("a new key read Firestore")
		}
		for range 10 {
			f.clock.Advance(2 * time.Minute)
			f.assertAdmitted("the blocked key", 0, f.newInstances(2), 8, "blocked", rule)
		}
		f.clock.Advance(time.Hour)
		f.assertAdmitted("after the block", 8, on, 8, "blocked", rule)
	})
}

func TestAPromotedReplicaIsReloaded(t *testing.T) {
	f := newFixture(t)
	f.ageRedis()
	f.assertAdmitted("before the replica fell behind", 2, f.newInstances(1), 2, "exhausted", thirty)
	for _, rule := range everyKind {
		f.assertAdmitted("before the reset", 30, f.newInstances(1), 31, "reset", rule)
	}
	f.requireNoError(f.newInstances(1)[0].Block(t.Context(), "reset", time.Hour))
	f.redis.Del(t.Context(), "fg:restore") // its lease is in real time
	f.requireNoError(f.redis.ConfigSet(t.Context(), "repl-diskless-sync-delay", "0").Err())
	host, port, _ := strings.Cut(f.server.Addr, ":")
	replica := f.connectRedis(testenv.Redis(t, "--replicaof", host, port, "--repl-diskless-load", "swapdb").Addr)
	testenv.WaitUntil(t, "the replica has synced", func() bool {
		return strings.Contains(replica.Info(t.Context(), "replication").Val(), "master_link_status:up")
	})
	f.clock.Advance(time.Second)
	f.assertAdmitted("with a replica", 2, f.newInstances(1), 2, "exhausted", thirty)
	f.restoreBlocks() // the first replica changes the primary's replication id
	testenv.WaitUntil(t, "the replica has the marker", func() bool {
		return replica.Get(t.Context(), "fg:epoch").Val() == f.redis.Get(t.Context(), "fg:epoch").Val()
	})
	f.requireNoError(replica.Do(t.Context(), "REPLICAOF", "NO", "ONE").Err())

	on := f.newInstances(1)
	f.assertAdmitted("on the primary", 26, on, 40, "exhausted", thirty)
	f.requireNoError(errors.Join(on[0].Block(t.Context(), "blocked", time.Hour), on[0].Reset(t.Context(), "reset")))
	f.clock.Advance(time.Second)
	f.redis = replica
	for _, rule := range everyKind {
		f.assertAdmitted("the reset key, on the promoted replica", 30, f.newInstances(1), 31, "reset", rule)
	}
	for _, key := range []string{"exhausted", "blocked"} {
		f.assertAdmitted(key+", on the promoted replica", 0, f.newInstances(1), 10, key, thirty)
	}
}

func TestBlockAndResetReportAnUnreachableRedis(t *testing.T) {
	f := newFixture(t)
	l := f.newInstanceWithoutRedis()[0]
	for name, err := range map[string]error{"Block": l.Block(t.Context(), "key", time.Hour), "Reset": l.Reset(t.Context(), "other")} {
		if !errors.Is(err, limiter.ErrUnavailable) || !strings.Contains(err.Error(), "repeat it when Redis is reachable") {
			t.Errorf("%s returned %v", name, err)
		}
	}
	f.assertAdmitted("where Redis is unreachable", 0, instances{l}, 3, "key", thirty)
}

func TestClockOffsetsChangeNothing(t *testing.T) {
	t.Parallel()
	for _, offset := range []time.Duration{1200 * time.Millisecond, -1200 * time.Millisecond, 10 * time.Minute} {
		t.Run(offset.String(), func(t *testing.T) {
			f := newFixture(t)
			f.firestoreOffset = offset
			on, admitted := f.newInstances(2), 0
			for range 3 * 20 {
				admitted += f.callSequentially(on, 5, "key", limiter.PerSecond(10)).admitted
				f.clock.Advance(50 * time.Millisecond)
			}
			if admitted != 30 {
				t.Errorf("admitted %d in 3 s, expected 30", admitted)
			}
		})
	}
}
