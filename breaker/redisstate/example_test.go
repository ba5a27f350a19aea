package redisstate_test

import (
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/fnguard/fnguard/breaker"
	"github.com/fnguard/fnguard/breaker/redisstate"
)

// Every instance that runs this code shares the breaker.
func Example() {
	rdb := redis.NewClient(&redis.Options{Addr: "127.0.0.1:6379"})
	registry := breaker.NewPanel(breaker.Options{Stores: []breaker.Store{redisstate.New(rdb)}})
	payments := registry.Breaker("payments", breaker.Settings{})

	err := payments.Do(context.Background(), func(context.Context) error { return nil })
	fmt.Println(err)
}
