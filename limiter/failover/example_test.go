package failover_test

import (
	"context"
	"fmt"
	"log"

	"cloud.google.com/go/firestore"
	"github.com/redis/go-redis/v9"

	"github.com/fnguard/fnguard/limiter"
	"github.com/fnguard/fnguard/limiter/failover"
	"github.com/fnguard/fnguard/limiter/firestorestore"
	"github.com/fnguard/fnguard/limiter/redisstore"
)

// Package fnguard builds this limiter for its functions. Any other server can too.
func Example() {
	ctx := context.Background()
	db, err := firestore.NewClient(ctx, "my-project")
	if err != nil {
		log.Fatal(err)
	}
	rdb := redis.NewClient(redisstore.ClientOptions(&redis.Options{Addr: "localhost:6379"}))

	l := limiter.New(failover.New(rdb, firestorestore.New(db), failover.Options{}))

	d, err := l.Allow(ctx, "user-17", limiter.PerMinute(30))
	fmt.Println(d.Allowed, d.Store, err)
}
