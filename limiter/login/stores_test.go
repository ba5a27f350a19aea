package login_test

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"google.golang.org/grpc"

	"github.com/fnguard/fnguard/internal/testenv"
	"github.com/fnguard/fnguard/limiter/failover"
	"github.com/fnguard/fnguard/limiter/firestorestore"
	"github.com/fnguard/fnguard/limiter/redisstore"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var longTimeoutOptions = failover.Options{Logger: slog.New(slog.DiscardHandler), ReplyTimeout: time.Minute}

func TestOnRedisCluster(t *testing.T) {
	t.Parallel()
	f := newLoginFixture(t, redisstore.New(testenv.RedisCluster(t)))
	assertOwnerSurvivesDistributedAttack(f)
	f.assertCount("guesses at an account with braces", f.attemptLogins(20, attacker, "{a}@example.com", wrong), 5)
}

func TestCountsAndKnownClientsSurviveRedis(t *testing.T) {
	t.Parallel()
	server, durable := testenv.Redis(t), firestorestore.New(testenv.Firestore(t))
	newColdInstance := func() loginFixture {
		client := server.Client(t, func(o *redis.Options) { redisstore.ClientOptions(o) })
		return newLoginFixture(t, failover.New(client, durable, longTimeoutOptions))
	}
	assertOwnerSurvivesDistributedAttack(newColdInstance())

	for _, fault := range []func(){server.Kill, server.Start} { // down, then back and empty
		fault()
		f := newColdInstance()
		f.assertCount("guesses checked", f.attemptLogins(1, attacker, victim, wrong), 0)
		f.assertCount("the owner's sign-ins", f.attemptLogins(1, home, victim, right), 1)
	}
}

func TestASuccessfulLoginIsTwoFirestoreUpdates(t *testing.T) {
	t.Parallel()
	var readCount, commitCount atomic.Int32
	db := testenv.Firestore(t,
		grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
			commitCount.Add(1)
			return next(ctx, method, req, reply, conn, opts...)
		}),
		grpc.WithChainStreamInterceptor(func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, next grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
			readCount.Add(1)
			return next(ctx, desc, conn, method, opts...)
		}))
	f := newLoginFixture(t, failover.New(testenv.Redis(t).Client(t), firestorestore.New(db), longTimeoutOptions))
	assertOneUpdate := func(step string) {
		f.assertCount("reads "+step, int(readCount.Swap(0)), 1)
		f.assertCount("commits "+step, int(commitCount.Swap(0)), 1)
	}
	for range 2 { // a new client, then a known one
		attempt := f.beginAttempt(home, victim)
		assertOneUpdate("before the password check")
		if err := attempt.Succeeded(t.Context()); err != nil {
			t.Fatal(err)
		}
		assertOneUpdate("after it")
	}
}
