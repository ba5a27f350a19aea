package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/sony/gobreaker/v2"
	"golang.org/x/sync/errgroup"

	"github.com/fnguard/fnguard/bench/harness"
	"github.com/fnguard/fnguard/breaker"
	"github.com/fnguard/fnguard/breaker/redisstate"
)

func init() { suites["breaker"] = benchBreaker }

const (
	breakerInstanceCount = 20
	dependencyLatency    = 20 * time.Millisecond
	// breakerRoundDuration spans several of an instance's refreshes of the shared state.
	breakerRoundDuration = 1500 * time.Millisecond
)

func callDependency(context.Context) error {
	time.Sleep(dependencyLatency)
	return nil
}

// A breakerInstance starts cold, and returns a function that calls the dependency
// during a round that lasts as long as ctx.
type breakerInstance func(ctx context.Context, rdb *redis.Client) (call func() error, err error)

func startUnprotected(ctx context.Context, _ *redis.Client) (func() error, error) {
	return func() error { return callDependency(ctx) }, nil
}

func startFnguard(ctx context.Context, rdb *redis.Client) (func() error, error) {
	registry := breaker.NewPanel(breaker.Options{Stores: []breaker.Store{redisstate.New(rdb)}})
	shared := registry.Breaker("dependency", breaker.Settings{})
	return func() error { return shared.Do(ctx, callDependency) }, nil
}

func startGobreaker(ctx context.Context, rdb *redis.Client) (func() error, error) {
	shared, err := gobreaker.NewDistributedCircuitBreaker[struct{}](gobreakerStore{ctx, rdb}, gobreaker.Settings{Name: "dependency"})
	return func() error {
		_, err := shared.Execute(func() (struct{}, error) { return struct{}{}, callDependency(ctx) })
		return err
	}, err
}

// benchBreaker does not use Compare, which waits for the last caller of a round:
// gobreaker's callers sleep for 500 ms between lock attempts, which would lower its rate.
func benchBreaker(ctx context.Context, b *harness.Bench) error {
	server, err := startRedis(ctx)
	if err != nil {
		return err
	}
	defer server.close()
	clients := make([]*redis.Client, breakerInstanceCount)
	for i := range clients {
		clients[i] = server.newClient()
	}

	candidates := []struct {
		name  string
		start breakerInstance
		rates []float64
	}{
		{name: "unprotected", start: startUnprotected},
		{name: "fnguard, shared through Redis", start: startFnguard},
		{name: "gobreaker's distributed breaker", start: startGobreaker},
	}
	for range b.Rounds {
		for i, c := range candidates {
			rate, err := measureBreakerRate(ctx, clients, c.start)
			if err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			candidates[i].rates = append(candidates[i].rates, rate)
		}
	}

	fmt.Printf("\n%d instances call a %v dependency; rounds of %v\n", breakerInstanceCount, dependencyLatency, breakerRoundDuration)
	unprotected := harness.Median(candidates[0].rates)
	for _, c := range candidates {
		rate := harness.Median(c.rates)
		spread := (slices.Max(c.rates) - slices.Min(c.rates)) / 2 / rate
		fmt.Printf("  %-38s %10.0f/s ±%2.0f%%  %5.1f%% of unprotected\n", c.name, rate, 100*spread, 100*rate/unprotected)
	}
	harness.ReportMinimum("the shared breaker against no breaker", harness.Median(candidates[1].rates)/unprotected, 0.95)
	return nil
}

// measureBreakerRate returns the calls a second that the instances complete within one round.
func measureBreakerRate(ctx context.Context, clients []*redis.Client, start breakerInstance) (float64, error) {
	if err := clients[0].FlushAll(ctx).Err(); err != nil {
		return 0, err
	}
	roundCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	calls := make([]func() error, len(clients))
	for i, client := range clients {
		var err error
		if calls[i], err = start(roundCtx, client); err != nil {
			return 0, err
		}
	}

	var completedCount atomic.Int64
	var instances errgroup.Group
	time.AfterFunc(breakerRoundDuration, cancel)
	for _, call := range calls {
		instances.Go(func() error {
			for {
				if err := call(); roundCtx.Err() != nil {
					return nil //nolint:nilerr // the round is over, and this call is not counted
				} else if err != nil {
					return err
				}
				completedCount.Add(1)
			}
		})
	}
	err := instances.Wait()
	return float64(completedCount.Load()) / breakerRoundDuration.Seconds(), err
}

// gobreakerStore is the minimal Redis store for gobreaker: one command for each method.
type gobreakerStore struct {
	roundCtx context.Context
	rdb      *redis.Client
}

func (s gobreakerStore) Lock(name string) error {
	acquired, err := s.rdb.SetNX(s.roundCtx, name, 1, time.Minute).Result()
	if acquired || s.roundCtx.Err() != nil { // after the round, release the waiting callers
		return nil
	}
	return errors.Join(err, fmt.Errorf("lock %q is held", name))
}

func (s gobreakerStore) Unlock(name string) error { return s.rdb.Del(s.roundCtx, name).Err() }

func (s gobreakerStore) GetData(name string) ([]byte, error) {
	return s.rdb.Get(s.roundCtx, name).Bytes()
}

func (s gobreakerStore) SetData(name string, data []byte) error {
	return s.rdb.Set(s.roundCtx, name, data, 0).Err()
}
