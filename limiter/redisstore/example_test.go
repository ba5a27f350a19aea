package redisstore_test

import (
	"context"
	"fmt"
	"log"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/fnguard/fnguard/limiter"
	"github.com/fnguard/fnguard/limiter/redisstore"
)

// Two limiters on one Redis, like two instances of a function, share a limit.
func Example() {
	server, err := miniredis.Run() // replaces a real server
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer rdb.Close()

	for range 2 {
		d, err := limiter.New(redisstore.New(rdb)).Allow(context.Background(), "user-17", limiter.PerMinute(1))
		fmt.Println(d.Allowed, d.Store, err)
	}
	// Output:
	// true redis <nil>
	// false redis <nil>
}
