package signin

import (
	"context"
	"errors"
	"net/http"

	"github.com/fnguard/fnguard/internal/app"
	"github.com/fnguard/fnguard/internal/authapi"
	"github.com/fnguard/fnguard/limiter/login"
)

// ErrNoAPIKey means that a deployed function cannot offer password sign-in.
var ErrNoAPIKey = errors.New("AUTH_WEB_API_KEY is not set; use the Web API key from the Firebase project's settings")

// NewConfig connects a handler to the instance and the store of ctx.
func NewConfig(ctx context.Context, options login.Options) (Config, error) {
	in := app.FromContext(ctx)
	auth, err := newAuthClient(in)
	if err != nil {
		return Config{}, err
	}
	l, err := in.Limiter(app.StoreFromContext(ctx))
	if err != nil {
		return Config{}, err
	}
	loginLimiter, err := login.New(l, options)
	return Config{Limiter: loginLimiter, Proxy: in.Proxy, Auth: auth, Logger: in.Logger}, err
}

// newAuthClient authenticates with the Web API key, not with the function's
// credentials. The emulator needs no key.
func newAuthClient(in *app.Instance) (authapi.Client, error) {
	switch {
	case in.Settings.Local:
		return in.AuthAPI()
	case in.Settings.AuthWebAPIKey == "":
		return authapi.Client{}, ErrNoAPIKey
	}
	return authapi.Client{HTTP: http.DefaultClient, APIKey: in.Settings.AuthWebAPIKey}, nil
}
