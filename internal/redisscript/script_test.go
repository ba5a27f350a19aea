package redisscript_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fnguard/fnguard/internal/redisscript"
	"github.com/fnguard/fnguard/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestConstantsPrecedeSourcesInOrder(t *testing.T) {
	script := redisscript.New(map[string]int64{"LOW": -2, "HIGH": 1 << 40},
		"local sum = LOW + HIGH -- no final newline", "return {sum, tonumber(ARGV[1])}")
	got, err := script.Run(t.Context(), testenv.Redis(t).Client(t), nil, 7).Int64Slice()
	if expected := []int64{1<<40 - 2, 7}; err != nil || !slices.Equal(got, expected) {
		t.Errorf("got %v, %v; expected %v", got, err, expected)
	}
}

func TestCallWithTimeoutReturnsWhileRedisIsPaused(t *testing.T) {
	server := testenv.Redis(t)
	// With each of these, only CallWithTimeout can end the read.
	clients := map[string]*redis.Client{
		"deadline ignored":  server.Client(t, func(o *redis.Options) { o.ContextTimeoutEnabled, o.ReadTimeout = false, -1 }),
		"deadline observed": server.Client(t, func(o *redis.Options) { o.ContextTimeoutEnabled, o.ReadTimeout = true, -1 }),
		"deadline disabled": server.Client(t, func(o *redis.Options) { o.ContextTimeoutEnabled, o.ReadTimeout = true, -2 }),
	}
	ping := func(client *redis.Client, timeout time.Duration) error {
		_, err := redisscript.CallWithTimeout(t.Context(), client, timeout, func(ctx context.Context) (string, error) {
			return client.Ping(ctx).Result()
		})
		return err
	}
	for name, client := range clients {
		if err := ping(client, time.Minute); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
	}
	server.Pause()
	defer server.Resume()
	for name, client := range clients {
		if err := ping(client, 10*time.Millisecond); err == nil {
			t.Errorf("%s: a paused server replied", name)
		}
	}
}
