package firestorestore_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/fnguard/fnguard/internal/firestoredb"
	"github.com/fnguard/fnguard/internal/testenv"
	"github.com/fnguard/fnguard/limiter"
	"github.com/fnguard/fnguard/limiter/driver"
	"github.com/fnguard/fnguard/limiter/firestorestore"
	"github.com/fnguard/fnguard/limiter/internal/faketime"
	"github.com/fnguard/fnguard/limiter/login"
	"github.com/fnguard/fnguard/limiter/storetest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestConformance(t *testing.T) {
	clock := storetest.NewClock()
	client := testenv.Firestore(t, faketime.Firestore(clock.Now))
	storetest.Run(t, clock, 4, func() limiter.Store { return firestorestore.New(client) })
}

func TestDocuments(t *testing.T) {
	client, ctx, rule := testenv.Firestore(t), t.Context(), limiter.PerHour(1)
	isAllowed := func() bool {
		d, err := limiter.New(firestorestore.New(client)).Allow(ctx, "key", rule)
		if err != nil {
			t.Fatal(err)
		}
		return d.Allowed
	}
	isAllowed()
	doc, err := client.Collection("_rateLimits").Documents(ctx).Next()
	if err != nil {
		t.Fatal(err)
	}
	if expires, _ := doc.Data()["expiresAt"].(time.Time); expires.Sub(doc.UpdateTime).Round(time.Minute) != time.Hour {
		t.Errorf("written at %v, it expires at %v", doc.UpdateTime, expires)
	}

	if isAllowed() {
		t.Fatal("the second call passed")
	}
	if after, err := doc.Ref.Get(ctx); err != nil || !after.UpdateTime.Equal(doc.UpdateTime) {
		t.Errorf("a rejection wrote to the document (%v)", err)
	}

	for _, corrupt := range []map[string]any{{"record": []byte("junk")}, {"record": 7}, {}} {
		if _, err := doc.Ref.Set(ctx, corrupt); err != nil {
			t.Fatal(err)
		}
		if !isAllowed() || isAllowed() {
			t.Errorf("%v was not replaced", corrupt)
		}
	}
}

func TestManyUsersOfOneTenant(t *testing.T) {
	l := limiter.New(firestorestore.New(testenv.Firestore(t)))
	tenant := limiter.Check{Key: "tenant", Rule: limiter.PerHour(1000)}
	var wg sync.WaitGroup
	for user := range rune(250) { // more documents than one commit takes
		wg.Go(func() {
			if d, err := l.AllowAll(t.Context(), 1, limiter.Check{Key: string(user), Rule: limiter.PerHour(1)}, tenant); err != nil || !d.Allowed {
				t.Errorf("user %d got %+v, %v", user, d, err)
			}
		})
	}
	wg.Wait()
	if d, err := l.PeekAll(t.Context(), tenant); err != nil || d.Remaining != 750 {
		t.Errorf("the tenant has %d left (%v), expected 750", d.Remaining, err)
	}
}

func TestOneUpdateMayExceedTheUsualCommitSize(t *testing.T) {
	var changes limiter.Changes
	for user := range rune(150) {
		changes.Block = append(changes.Block, limiter.Check{Key: string(user), Rule: limiter.PerHour(1)})
	}
	l := limiter.New(firestorestore.New(testenv.Firestore(t)))
	if err := l.Apply(t.Context(), changes); err != nil {
		t.Fatal(err)
	}
	if d, err := l.PeekAll(t.Context(), changes.Block[149]); err != nil || !d.Blocked {
		t.Errorf("the last key gave %+v, %v", d, err)
	}
}

// Google's client resends a commit that fails with Unavailable.
func TestACommitWhoseReplyIsLostCountsOnce(t *testing.T) {
	var commitCount atomic.Int64
	client := testenv.Firestore(t, grpc.WithChainUnaryInterceptor(
		func(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
			if err := next(ctx, method, req, reply, conn, opts...); commitCount.Add(1)%2 == 0 || err != nil {
				return err
			}
			return status.Error(codes.Unavailable, "the reply was lost")
		}))
	l := limiter.New(firestorestore.New(client))
	for i, rule := range []limiter.Rule{limiter.PerDay(1).Exact(), limiter.PerDay(2).Exact()} { // a creation, then an update
		if d, err := l.Allow(t.Context(), "key", rule); err != nil || !d.Allowed || commitCount.Load() != int64(2*i+2) {
			t.Errorf("%v: got %+v, %v after %d commits", rule, d, err, commitCount.Load())
		}
	}
}

func TestASilentFirestoreFailsAnExactRuleWithinTwoSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, err := firestoredb.ConnectEmulator(t.Context(), "127.0.0.1:1", "demo-silent", grpc.WithChainStreamInterceptor(
			func(ctx context.Context, _ *grpc.StreamDesc, _ *grpc.ClientConn, _ string, _ grpc.Streamer, _ ...grpc.CallOption) (grpc.ClientStream, error) {
				<-ctx.Done()
				return nil, ctx.Err()
			}))
		if err != nil {
			t.Fatal(err)
		}
		defer client.Close()
		l := limiter.New(firestorestore.New(client))
		loginLimiter, _ := login.New(l, login.Options{})
		for name, call := range map[string]func() error{
			"an exact rule": func() error { _, err := l.Allow(t.Context(), "key", limiter.PerDay(1).Exact()); return err },
			"a login":       func() error { _, err := loginLimiter.Begin(t.Context(), "192.0.2.1", "owner@example.com"); return err },
		} {
			start := time.Now()
			if err := call(); !errors.Is(err, limiter.ErrUnavailable) || time.Since(start) > 2*time.Second {
				t.Errorf("%s gave %v after %v of virtual time", name, err, time.Since(start))
			}
		}
		synctest.Sleep(time.Minute) // until the abandoned reads have ended
	})
}

func TestForEachBlockListsTheBlocksThatRedisNeeds(t *testing.T) {
	store := firestorestore.New(testenv.Firestore(t))
	l, ctx := limiter.New(store), t.Context()
	err := errors.Join(
		l.Block(ctx, "blocked", time.Hour), l.Block(ctx, "ended", time.Microsecond), l.Block(ctx, "reset", time.Minute), l.Reset(ctx, "reset"),
		l.Apply(ctx, limiter.Changes{Block: []limiter.Check{{Key: "exact", Rule: limiter.PerDay(1).Exact()}}}))
	var durations []time.Duration
	err = errors.Join(err, store.ForEachBlock(ctx, func(_ string, remaining driver.Micros) error {
		durations = append(durations, remaining.Duration().Round(time.Hour))
		return nil
	}))
	if err != nil || !slices.Equal(durations, []time.Duration{time.Hour}) {
		t.Errorf("got %v, %v; expected one block of an hour", durations, err)
	}
}
