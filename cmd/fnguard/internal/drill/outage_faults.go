package drill

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/fnguard/fnguard/internal/tooling/services"
)

// stores holds the Redis server and the network paths into which faults are injected.
type stores struct {
	redis *services.Redis
	// redisProxy carries the even-numbered instances' Redis connections, and firestoreProxy
	// every instance's Firestore connections.
	redisProxy, firestoreProxy *tcpProxy
}

func startStores(ctx context.Context, firestoreAddr string) (s stores, err error) {
	if s.redis, err = services.StartRedis(ctx, services.RedisOptions{}); err != nil {
		return s, err
	}
	if s.redisProxy, err = startTCPProxy(s.redis.Addr); err != nil {
		s.redis.Close()
		return s, err
	}
	if s.firestoreProxy, err = startTCPProxy(firestoreAddr); err != nil {
		s.redis.Close()
		s.redisProxy.close()
	}
	return s, err
}

func (s stores) close() {
	s.firestoreProxy.close()
	s.redisProxy.close()
	s.redis.Close()
}

// A faultAction injects or repairs a fault.
type faultAction func(stores, context.Context) error

func (s stores) crash(context.Context) error               { s.redis.Kill(); return nil }
func (s stores) pause(context.Context) error               { s.redis.Pause(); return nil }
func (s stores) resume(context.Context) error              { s.redis.Resume(); return nil }
func (s stores) restart(ctx context.Context) error         { return s.redis.Restart(ctx) }
func (s stores) partition(context.Context) error           { s.redisProxy.disconnect(); return nil }
func (s stores) disconnectFirestore(context.Context) error { s.firestoreProxy.disconnect(); return nil }
func (s stores) flush(ctx context.Context) error           { return s.runRedisCommand(ctx, "FLUSHALL") }

// rejectWrites puts Redis out of memory under its default noeviction policy.
func (s stores) rejectWrites(ctx context.Context) error {
	return s.runRedisCommand(ctx, "CONFIG", "SET", "maxmemory", "1")
}

func (s stores) disconnectBoth(ctx context.Context) error {
	return errors.Join(s.disconnectFirestore(ctx), s.crash(ctx))
}

func (s stores) runRedisCommand(ctx context.Context, args ...any) error {
	rdb := redis.NewClient(&redis.Options{Addr: s.redis.Addr})
	defer rdb.Close()
	return rdb.Do(ctx, args...).Err()
}

// A fault is one failure mode of the stores.
type fault struct {
	name string
	// inject runs under load, and so does repair, if set.
	inject, repair faultAction
	// causesFailover expects instances to fail over to Firestore, which proves that the fault took effect.
	causesFailover bool
	// losesData allows a client one share above its limit.
	losesData bool
	// disablesFirestore leaves a client at most one share, and disablesRedis as well leaves it nothing.
	disablesFirestore, disablesRedis bool
}

var faults = []fault{
	{name: "crash", inject: stores.crash, causesFailover: true},
	{name: "hang", inject: stores.pause, causesFailover: true},
	{name: "restart", inject: stores.restart, losesData: true},
	{name: "flush", inject: stores.flush, losesData: true},
	{name: "refuse-writes", inject: stores.rejectWrites, causesFailover: true},
	{name: "partition", inject: stores.partition, causesFailover: true},
	{name: "crash-and-return", inject: stores.crash, repair: stores.restart, causesFailover: true, losesData: true},
	{name: "hang-and-return", inject: stores.pause, repair: stores.resume, causesFailover: true},
	{name: "firestore-down", inject: stores.disconnectFirestore, disablesFirestore: true},
	{name: "both-down", inject: stores.disconnectBoth, disablesFirestore: true, disablesRedis: true},
}

// ListFaults returns the fault names that RunRedisOutage accepts.
func ListFaults() []string {
	names := make([]string, len(faults))
	for i, f := range faults {
		names[i] = f.name
	}
	return names
}

// selectFaults returns the named faults, or all if names is empty.
func selectFaults(names []string) ([]fault, error) {
	if len(names) == 0 {
		return faults, nil
	}
	var selected []fault
	for _, name := range names {
		i := slices.Index(ListFaults(), name)
		if i < 0 {
			return nil, fmt.Errorf("fault is %q; expected one of %v", name, ListFaults())
		}
		if !slices.ContainsFunc(selected, func(f fault) bool { return f.name == name }) {
			selected = append(selected, faults[i])
		}
	}
	return selected, nil
}
