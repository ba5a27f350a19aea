package testenv

import (
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/fnguard/fnguard/internal/tooling/services"
)

// RedisServer is a server that belongs to one test. It has an Addr, and fails on
// demand through Kill, Pause and Resume.
type RedisServer struct {
	*services.Redis

	t testing.TB
}

// Redis starts a redis-server that ends with the test.
func Redis(t testing.TB, extraArgs ...string) *RedisServer {
	t.Helper()
	return startRedis(t, services.RedisOptions{Args: extraArgs})
}

// Valkey starts a valkey-server that ends with the test.
func Valkey(t testing.TB, extraArgs ...string) *RedisServer {
	t.Helper()
	return startRedis(t, services.RedisOptions{Program: "valkey-server", Args: extraArgs})
}

func startRedis(t testing.TB, opts services.RedisOptions) *RedisServer {
	t.Helper()
	server, err := services.StartRedis(newDetachedContext(t), opts)
	assertNoError(t, err)
	t.Cleanup(server.Close)
	return &RedisServer{Redis: server, t: t}
}

// Start restarts a killed server, empty, at the same address.
func (s *RedisServer) Start() {
	s.t.Helper()
	assertNoError(s.t, s.Restart(newDetachedContext(s.t)))
}

// Client returns a client that is closed with the test. It has go-redis's
// defaults, as changed by each modifier.
func (s *RedisServer) Client(t testing.TB, modifiers ...func(*redis.Options)) *redis.Client {
	opts := &redis.Options{Addr: s.Addr}
	for _, f := range modifiers {
		f(opts)
	}
	client := redis.NewClient(opts)
	t.Cleanup(func() { _ = client.Close() })
	return client
}
