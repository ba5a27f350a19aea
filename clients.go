package fnguard

import (
	"context"
	"log/slog"
	"time"

	"cloud.google.com/go/firestore"
	"firebase.google.com/go/v4/auth"
	"github.com/redis/go-redis/v9"

	"github.com/fnguard/fnguard/breaker"
	"github.com/fnguard/fnguard/internal/app"
	"github.com/fnguard/fnguard/internal/logging"
	"github.com/fnguard/fnguard/limiter"
	"github.com/fnguard/fnguard/triggers"
	"github.com/fnguard/fnguard/triggers/claims"
)

// ErrAbsent is wrapped by the error for a service that is not configured: Redis
// when the settings name no server, and in local mode a service without an emulator.
var ErrAbsent = app.ErrNotConfigured

// AuthBreaker names the breaker through which [SyncClaims] calls Firebase Auth.
const AuthBreaker = app.AuthBreaker

// Firestore returns the instance's client of the default database. Do not close it.
func Firestore(ctx context.Context) (*firestore.Client, error) {
	return app.FromContext(ctx).Firestore()
}

// Auth returns the instance's Firebase Auth client. A function that modifies
// users with it needs [Options.WritesAuth].
func Auth(ctx context.Context) (*auth.Client, error) {
	return app.FromContext(ctx).Auth()
}

// Redis returns the instance's Redis client, which never retries a command. Do not close it.
func Redis(ctx context.Context) (*redis.Client, error) {
	return app.FromContext(ctx).Redis()
}

// Limiter returns the instance's limiter on the function's [Options.Store]. Like
// the other clients, it is also available to functions that fnguard does not wrap.
func Limiter(ctx context.Context) (*limiter.Limiter, error) {
	return app.FromContext(ctx).Limiter(app.StoreFromContext(ctx))
}

// Breaker returns the named circuit breaker, with the default settings. All
// functions of the project that use the name share its state.
func Breaker(ctx context.Context, name string) (*breaker.Breaker, error) {
	return app.FromContext(ctx).Breaker(name)
}

// Breakers returns the instance's breaker registry. It creates breakers with custom
// settings, lists those of all instances, and forces them open or resets them.
// Their state is shared through Redis, with Firestore as the fallback.
func Breakers(ctx context.Context) (*breaker.Panel, error) {
	return app.FromContext(ctx).Breakers()
}

// TriggerStore returns the store of the project's dead letters.
func TriggerStore(ctx context.Context) (*triggers.Store, error) {
	return app.FromContext(ctx).TriggerStore()
}

// SyncClaims updates the users' custom claims to match policy. Call it from a
// trigger that has [Options.WritesAuth], and return its error.
//
// Writes are limited to AUTH_WRITES_PER_SECOND across all instances, and use the
// breaker named [AuthBreaker]. Package claims describes the guarantees.
func SyncClaims(ctx context.Context, policy claims.Policy, uids ...string) error {
	syncer, err := app.FromContext(ctx).ClaimsSyncer()
	if err != nil {
		return err
	}
	return syncer.Sync(ctx, policy, uids...)
}

// Logger returns a logger that writes Cloud Logging's JSON, with the request's
// trace. It redacts tokens, passwords and e-mail addresses.
func Logger(ctx context.Context) *slog.Logger {
	return logging.BindTrace(ctx, app.FromContext(ctx).Logger)
}

// Now returns the current time. Under package fnguardtest it is the test's clock.
func Now(ctx context.Context) time.Time {
	return app.FromContext(ctx).Now()
}
