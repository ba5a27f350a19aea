package main

import (
	"context"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fnguard/fnguard/internal/tooling/services"
)

// redisServer is a redis-server that one suite starts and stops.
type redisServer struct {
	*services.Redis
	clients []*redis.Client
}

func startRedis(ctx context.Context) (*redisServer, error) {
	server, err := services.StartRedis(ctx, services.RedisOptions{})
	if err != nil {
		return nil, err
	}
	r := &redisServer{Redis: server}
	r.newClient()
	return r, nil
}

// newClient returns a new client, with a connection for each of 80 callers.
func (r *redisServer) newClient(changes ...func(*redis.Options)) *redis.Client {
	opts := &redis.Options{Addr: r.Addr, PoolSize: 80}
	for _, change := range changes {
		change(opts)
	}
	client := redis.NewClient(opts)
	r.clients = append(r.clients, client)
	return client
}

// readCPUTime returns the CPU time that the server has used so far.
func (r *redisServer) readCPUTime() time.Duration {
	info := r.clients[0].InfoMap(context.Background(), "cpu")
	user, _ := strconv.ParseFloat(info.Item("CPU", "used_cpu_user"), 64)
	system, _ := strconv.ParseFloat(info.Item("CPU", "used_cpu_sys"), 64)
	return time.Duration((user + system) * float64(time.Second))
}

func (r *redisServer) close() {
	for _, client := range r.clients {
		_ = client.Close()
	}
	r.Close()
}
