// Package userpackage uses each kind of declaration, and every client except Redis.
package userpackage

import (
	"context"
	"net/http"
	"testing"

	"github.com/fnguard/fnguard"
	"github.com/fnguard/fnguard/callable"
	"github.com/fnguard/fnguard/fnguardtest"
	"github.com/fnguard/fnguard/limiter"
	"github.com/fnguard/fnguard/limiter/login"
	"github.com/fnguard/fnguard/triggers"
	"github.com/fnguard/fnguard/triggers/claims"
)

func init() {
	fnguard.Callable("greet", greet, fnguard.Options{Limits: []fnguard.Limit{fnguard.ByUser(limiter.PerMinute(30))}})
	fnguard.HTTP("status", http.NotFoundHandler(), fnguard.Options{})
	fnguard.Login("login", login.Options{}, fnguard.Options{})
	fnguard.OnDocumentWritten("sync", "users/{uid}", func(ctx context.Context, _ triggers.Event[struct{}]) error {
		return fnguard.SyncClaims(ctx, claims.Policy{})
	}, fnguard.Options{})
}

func greet(ctx context.Context, req callable.Request[string]) (string, error) {
	fnguard.Firestore(ctx)
	fnguard.Auth(ctx)
	fnguard.Limiter(ctx)
	fnguard.Breaker(ctx, "payments")
	fnguard.Breakers(ctx)
	fnguard.TriggerStore(ctx)
	fnguard.User(req.HTTP)
	fnguard.Logger(ctx).Info("greet", "time", fnguard.Now(ctx))
	return req.Data, nil
}

// CallGreet stands for the user's tests.
func CallGreet(t *testing.T) error {
	return fnguardtest.New(t).User("alice").Call("greet", "Hello", nil)
}
