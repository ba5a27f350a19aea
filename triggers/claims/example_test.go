package claims_test

import (
	"context"
	"log"
	"net/http"

	"cloud.google.com/go/firestore"
	"github.com/redis/go-redis/v9"
	"golang.org/x/oauth2/google"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/fnguard/fnguard/breaker"
	"github.com/fnguard/fnguard/breaker/redisstate"
	"github.com/fnguard/fnguard/limiter"
	"github.com/fnguard/fnguard/limiter/redisstore"
	"github.com/fnguard/fnguard/triggers"
	"github.com/fnguard/fnguard/triggers/claims"
)

// A server of your own in which a user has the claim "staff" for as long as
// staff/{uid} exists. With package fnguard, SyncClaims does the wiring.
func Example() {
	ctx := context.Background()
	db, err := firestore.NewClient(ctx, "my-project")
	if err != nil {
		log.Fatal(err)
	}
	credentials, err := google.DefaultClient(ctx, "https://www.googleapis.com/auth/cloud-platform")
	if err != nil {
		log.Fatal(err)
	}
	rdb := redis.NewClient(&redis.Options{Addr: "127.0.0.1:6379"})
	registry := breaker.NewPanel(breaker.Options{Stores: []breaker.Store{redisstate.New(rdb)}})

	syncer := claims.Syncer{
		Auth:    claims.Auth{Client: credentials, Project: "my-project"},
		Leases:  claims.NewLeases(db, rdb),
		Breaker: registry.Breaker("firebase-auth", breaker.Settings{}),
		Pacer:   triggers.Pacer{Limiter: limiter.New(redisstore.New(rdb)), Name: "firebase-auth", PerSecond: 10},
	}
	staff := claims.Policy{
		Owns: []string{"staff"},
		Read: func(ctx context.Context, uid string) (claims.Claims, error) {
			_, err := db.Collection("staff").Doc(uid).Get(ctx)
			if status.Code(err) == codes.NotFound {
				return nil, nil
			}
			return claims.Claims{"staff": true}, err
		},
	}

	trigger, err := triggers.New("onStaffWritten", triggers.Written, "staff/{uid}",
		func(ctx context.Context, event triggers.Event[struct{}]) error {
			return syncer.Sync(ctx, staff, event.Params["uid"])
		})
	if err != nil {
		log.Fatal(err)
	}
	http.Handle("/", trigger.Handler(triggers.NewStore(db), triggers.Config{}))
}
