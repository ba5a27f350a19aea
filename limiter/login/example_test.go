package login_test

import (
	"context"
	"fmt"
	"log"

	"github.com/fnguard/fnguard/limiter"
	"github.com/fnguard/fnguard/limiter/login"
	"github.com/fnguard/fnguard/limiter/memstore"
)

func Example() {
	loginLimiter, err := login.New(limiter.New(memstore.New(memstore.Options{})), login.Options{Pair: limiter.PerMinute(2)})
	if err != nil {
		log.Fatal(err)
	}
	signIn := func(ctx context.Context, ip, account, password string) string {
		attempt, err := loginLimiter.Begin(ctx, ip, account)
		switch {
		case err != nil:
			return err.Error()
		case !attempt.Allowed:
			return "too many attempts"
		case attempt.Account != "owner@example.com" || password != "right":
			return "wrong account or password"
		}
		if err := attempt.Succeeded(ctx); err != nil {
			log.Print(err)
		}
		return "welcome"
	}

	ctx := context.Background()
	for _, guess := range []string{"123456", "qwerty", "right"} {
		fmt.Println("attacker:", signIn(ctx, "203.0.113.66", "owner@example.com", guess))
	}
	fmt.Println("owner:", signIn(ctx, "192.0.2.1", " Owner@Example.com", "right"))
	// Output:
	// attacker: wrong account or password
	// attacker: wrong account or password
	// attacker: too many attempts
	// owner: welcome
}
