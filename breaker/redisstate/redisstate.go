// Package redisstate shares circuit breakers' state through Redis or Valkey.
// It links no Google library.
package redisstate

import (
	"context"
	_ "embed"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fnguard/fnguard/breaker"
	"github.com/fnguard/fnguard/internal/redisscript"
)

const (
	hashKey    = "fnguard:breakers"
	ttlSeconds = 30 * 24 * 60 * 60
	timeout    = 500 * time.Millisecond
)

var (
	//go:embed load.lua
	loadSource string
	loadScript = redisscript.New(nil, loadSource)

	//go:embed swap.lua
	swapSource string
	swapScript = redisscript.New(nil, swapSource)
)

// Store is a [breaker.Store] in one Redis hash, which expires after 30 days without use.
type Store struct {
	client redis.UniversalClient
}

// New returns a store on client. It does no I/O.
func New(client redis.UniversalClient) *Store { return &Store{client: client} }

// Load implements [breaker.Store].
func (s *Store) Load(ctx context.Context, name string) (breaker.Entry, error) {
	return callRedis(ctx, s.client, func(ctx context.Context) (breaker.Entry, error) {
		reply, err := loadScript.Run(ctx, s.client, []string{hashKey}, name, ttlSeconds).StringSlice()
		if err != nil {
			return breaker.Entry{}, err
		}
		micros, err := strconv.ParseInt(reply[1], 10, 64)
		return breaker.Entry{Data: reply[0], Revision: reply[0], Now: time.UnixMicro(micros)}, err
	})
}

// Swap implements [breaker.Store].
func (s *Store) Swap(ctx context.Context, name, revision, data string) (bool, error) {
	return callRedis(ctx, s.client, func(ctx context.Context) (bool, error) {
		return swapScript.Run(ctx, s.client, []string{hashKey}, name, ttlSeconds, revision, data).Bool()
	})
}

// Names implements [breaker.Store].
func (s *Store) Names(ctx context.Context) ([]string, error) {
	return callRedis(ctx, s.client, func(ctx context.Context) ([]string, error) {
		return s.client.HKeys(ctx, hashKey).Result()
	})
}

func callRedis[T any](ctx context.Context, client redis.UniversalClient, command func(context.Context) (T, error)) (T, error) {
	result, err := redisscript.CallWithTimeout(ctx, client, timeout, command)
	if err != nil {
		err = fmt.Errorf("redis: %w", err)
	}
	return result, err
}
