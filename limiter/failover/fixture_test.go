package failover_test

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/firestore"
	"cloud.google.com/go/firestore/apiv1/firestorepb"
	"github.com/redis/go-redis/v9"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/fnguard/fnguard/internal/testenv"
	"github.com/fnguard/fnguard/limiter"
	"github.com/fnguard/fnguard/limiter/driver"
	"github.com/fnguard/fnguard/limiter/failover"
	"github.com/fnguard/fnguard/limiter/firestorestore"
	"github.com/fnguard/fnguard/limiter/internal/faketime"
	"github.com/fnguard/fnguard/limiter/redisstore"
	"github.com/fnguard/fnguard/limiter/storetest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// The rules last long enough that nothing expires during a test.
var (
	thirty       = limiter.PerHour(30)
	thirtyTokens = limiter.Bucket(30, 24*time.Hour, 30)
	everyKind    = []limiter.Rule{thirty, thirty.FixedWindow(), thirtyTokens}
)

const maxUnsynced = 7

// longTimeoutOptions keep a loaded test machine from looking like an outage.
var longTimeoutOptions = failover.Options{ReplyTimeout: time.Minute, RetryAfter: time.Nanosecond, Logger: slog.New(slog.DiscardHandler)}

var errOutage = status.Error(codes.PermissionDenied, "down for the test")

// fixture is a real Redis and the Firestore emulator, on a clock that the test moves.
type fixture struct {
	t     *testing.T
	clock *storetest.Clock
	// server is nil on a Cluster.
	server    *testenv.RedisServer
	redis     redis.UniversalClient
	firestore *firestore.Client

	readCount, writeCount atomic.Int64
	isFirestoreDown       atomic.Bool
	// firestoreOffset is how far Firestore's clock is ahead of Redis's.
	firestoreOffset time.Duration
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{t: t, clock: storetest.NewClock(), server: testenv.Redis(t)}
	f.redis = f.connectRedis(f.server.Addr)
	f.firestore = testenv.Firestore(t,
		faketime.Firestore(func() time.Time { return f.clock.Now().Add(f.firestoreOffset) }),
		grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
			defer f.writeCount.Add(1)
			return next(ctx, method, req, reply, conn, opts...)
		}),
		grpc.WithChainStreamInterceptor(func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, next grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
			if method == firestorepb.Firestore_BatchGetDocuments_FullMethodName {
				f.readCount.Add(1)
			}
			if f.isFirestoreDown.Load() {
				return nil, errOutage
			}
			return next(ctx, desc, conn, method, opts...)
		}))
	return f
}

// runOnBothTopologies runs test on one Redis and on a Cluster.
func runOnBothTopologies(t *testing.T, test func(*testing.T, *fixture)) {
	t.Parallel()
	t.Run("one Redis", func(t *testing.T) { test(t, newFixture(t)) })
	t.Run("Cluster", func(t *testing.T) {
		f := newFixture(t)
		f.server, f.redis = nil, faketime.Redis(testenv.RedisCluster(t), f.clock.Now)
		test(t, f)
	})
}

func newClient(t *testing.T, addr string) *redis.Client {
	client := redis.NewClient(redisstore.ClientOptions(&redis.Options{Addr: addr, ReadTimeout: time.Minute}))
	t.Cleanup(func() { client.Close() })
	return client
}

func (f *fixture) connectRedis(addr string) redis.UniversalClient {
	return faketime.Redis(newClient(f.t, addr), f.clock.Now)
}

func (f *fixture) flushRedis() {
	f.clock.Advance(time.Millisecond) // checkpoint ids are times
	flush := func(ctx context.Context, client *redis.Client) error { return client.FlushAll(ctx).Err() }
	if cluster, ok := f.redis.(*redis.ClusterClient); ok {
		f.requireNoError(cluster.ForEachMaster(f.t.Context(), flush))
	} else {
		f.requireNoError(flush(f.t.Context(), f.redis.(*redis.Client)))
	}
}

// ageRedis makes Redis older than every window, with its blocks restored.
func (f *fixture) ageRedis() {
	f.restoreBlocks()
	f.clock.Advance(25 * time.Hour)
}

func (f *fixture) restoreBlocks() {
	_, err := f.newInstances(1)[0].Peek(f.t.Context(), "restore", thirty)
	f.requireNoError(err)
}

func (f *fixture) requireNoError(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) newStore(client redis.UniversalClient, durable failover.DurableStore, opts failover.Options) *failover.Store {
	return failover.New(client, durable, opts).UseStoppedClock(f.clock.Now)
}

// instances are limiters that calls are spread over.
type instances []*limiter.Limiter

func (f *fixture) newInstance(client redis.UniversalClient, durable failover.DurableStore, opts failover.Options) instances {
	return instances{limiter.New(f.newStore(client, durable, opts), limiter.WithClock(f.clock.Now), limiter.WithLogger(opts.Logger))}
}

func (f *fixture) newInstances(count int) (all instances) {
	for range count {
		all = append(all, f.newInstance(f.redis, firestorestore.New(f.firestore), longTimeoutOptions)...)
	}
	return all
}

// newInstanceWithoutRedis returns one whose connections to Redis are refused.
func (f *fixture) newInstanceWithoutRedis() instances {
	stopped := testenv.Redis(f.t)
	stopped.Kill()
	return f.newInstance(f.connectRedis(stopped.Addr), firestorestore.New(f.firestore), longTimeoutOptions)
}

func (f *fixture) newInstanceWithoutFirestore() instances {
	return f.newInstance(f.redis, failingStore{}, longTimeoutOptions)
}

type failingStore struct{}

func (failingStore) Do(context.Context, *driver.Request) (driver.Result, error) {
	return driver.Result{}, errOutage
}

func (failingStore) Update(context.Context, *driver.Request, func(driver.Micros, []*driver.Record)) error {
	return errOutage
}

func (failingStore) ForEachBlock(context.Context, func(string, driver.Micros) error) error {
	return errOutage
}

// outcomes counts calls; the others were rejected.
type outcomes struct{ admitted, unavailable int }

func (f *fixture) callSequentially(on instances, callCount int, key string, rule limiter.Rule) (counts outcomes) {
	for i := range callCount {
		switch d, err := on[i%len(on)].Allow(f.t.Context(), key, rule); {
		case errors.Is(err, limiter.ErrUnavailable):
			counts.unavailable++
		case err != nil:
			f.t.Error(err)
		case d.Allowed:
			counts.admitted++
		}
	}
	return counts
}

func (f *fixture) callConcurrently(on instances, callCount int, key string, rule limiter.Rule) (counts outcomes) {
	var mu sync.Mutex
	var wg sync.WaitGroup
	for i := range callCount {
		wg.Go(func() {
			one := f.callSequentially(on[i%len(on):], 1, key, rule)
			mu.Lock()
			defer mu.Unlock()
			counts = outcomes{counts.admitted + one.admitted, counts.unavailable + one.unavailable}
		})
	}
	wg.Wait()
	return counts
}

// assertAdmitted makes calls one at a time, none of which may fail.
func (f *fixture) assertAdmitted(description string, expected int, on instances, callCount int, key string, rule limiter.Rule) {
	f.t.Helper()
	if got := f.callSequentially(on, callCount, key, rule); got != (outcomes{admitted: expected}) {
		f.t.Errorf("%s, %v: got %+v, expected %d admitted", description, rule, got, expected)
	}
}
