package redisstore_test

import (
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/fnguard/fnguard/internal/testenv"
	"github.com/fnguard/fnguard/limiter"
	"github.com/fnguard/fnguard/limiter/internal/faketime"
	"github.com/fnguard/fnguard/limiter/redisstore"
	"github.com/fnguard/fnguard/limiter/storetest"
)

func runConformance(t *testing.T, client redis.UniversalClient, historyCount int) {
	clock := storetest.NewClock()
	faketime.Redis(client, clock.Now)
	storetest.Run(t, clock, historyCount, func() limiter.Store { return redisstore.New(client) })
}

func TestRedis(t *testing.T) {
	client := testenv.Redis(t).Client(t)
	runConformance(t, client, 100)

	keys := client.Keys(t.Context(), "*").Val()
	if len(keys) == 0 {
		t.Fatal("the suite left no keys to check")
	}
	for _, key := range keys {
		if client.PTTL(t.Context(), key).Val() <= 0 {
			t.Errorf("%s never expires", key)
		}
	}
}

func TestValkey(t *testing.T) { runConformance(t, testenv.Valkey(t).Client(t), 10) }

func TestMiniredis(t *testing.T) {
	client := redis.NewClient(&redis.Options{Addr: miniredis.RunT(t).Addr(), ReadTimeout: time.Minute})
	defer client.Close()
	runConformance(t, client, 10)
}

func TestCluster(t *testing.T) {
	client := testenv.RedisCluster(t)
	runConformance(t, client, 10)

	rule := limiter.PerMinute(5).InOutage(limiter.LetThrough)
	_, err := limiter.New(redisstore.New(client)).AllowAll(t.Context(), 1,
		limiter.Check{Key: "user", Rule: rule}, limiter.Check{Key: "tenant", Rule: rule})
	if err == nil || !strings.Contains(err.Error(), "limiter.Group") {
		t.Errorf("keys in different slots gave %v, expected advice on grouping them", err)
	}
}
