package fnguard_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/fnguard/fnguard"
	"github.com/fnguard/fnguard/fnguardtest"
	"github.com/fnguard/fnguard/internal/app"
	"github.com/fnguard/fnguard/internal/settings"
	"github.com/fnguard/fnguard/limiter/login"
	"github.com/fnguard/fnguard/limiter/memstore"
)

func init() { fnguard.Login("loginDefaults", login.Options{}, fnguard.Options{}) }

func TestLoginNeedsAppCheckByDefault(t *testing.T) {
	t.Parallel()
	auth := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"idToken": "id"}`) }))
	defer auth.Close()
	app := fnguardtest.New(t, fnguardtest.Setting("FIREBASE_AUTH_EMULATOR_HOST", auth.Listener.Addr().String()))
	signIn := func(caller fnguardtest.Caller) int {
		return caller.Do("loginDefaults", httptest.NewRequest(http.MethodPost, "/", strings.NewReader(`{"email": "a", "password": "b"}`))).Code
	}
	if with, without := signIn(app.Anonymous()), signIn(app.Anonymous().WithoutAppCheck()); with != 200 || without != 401 {
		t.Errorf("%d with App Check and %d without", with, without)
	}
}

func TestDeployedLoginNeedsItsAPIKey(t *testing.T) {
	t.Parallel()
	// With an injected store, no Google client is created.
	deployed := app.New(app.Dependencies{Settings: settings.Settings{Project: "shop"}, LimiterStore: memstore.New(memstore.Options{})})
	d, _ := app.LookupDeclaration("loginDefaults")
	if _, err := deployed.NewHandler(d); err == nil || !strings.Contains(err.Error(), "AUTH_WEB_API_KEY") {
		t.Errorf("error %v", err)
	}
}
