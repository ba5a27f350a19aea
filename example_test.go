package fnguard_test

import (
	"context"
	"fmt"
	"net/http"

	"github.com/fnguard/fnguard"
	"github.com/fnguard/fnguard/callable"
	"github.com/fnguard/fnguard/limiter"
)

func ExampleCallable() {
	greet := func(_ context.Context, req callable.Request[string]) (string, error) {
		return req.Data + ", " + req.User.UID, nil
	}
	// In an init function:
	fnguard.Callable("greet", greet, fnguard.Options{
		Limits: []fnguard.Limit{
			fnguard.ByUser(limiter.PerMinute(30)),
			fnguard.By("tenant", limiter.PerHour(5000), func(c callable.Caller) string { return c.User.Claim("tenant") }),
		},
		MaxInstances: 20,
	})
}

func ExampleHTTP() {
	status := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "up") })
	// In an init function:
	fnguard.HTTP("status", status, fnguard.Options{Access: fnguard.Anyone, SkipAppCheck: true})
}

func ExamplePreset() {
	fmt.Println(fnguard.Preset("sensitive"))
	// Output: 10 per minute (exact)
}

func ExampleOnDecision() {
	fnguard.OnDecision(func(ctx context.Context, e limiter.Event) {
		if e.Shadowed {
			fnguard.Logger(ctx).Info("the trial rule would reject", "rule", e.Rule.Name())
		}
	})
}
