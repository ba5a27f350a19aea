package anomaly_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/fnguard/fnguard/limiter"
	"github.com/fnguard/fnguard/limiter/anomaly"
	"github.com/fnguard/fnguard/limiter/memstore"
)

// An API whose customers have keys. The tier comes from the key's record.
func Example() {
	customers := map[string]anomaly.Caller{"key-1234": {User: "acme", Tier: "pro"}}

	detector, err := anomaly.New(anomaly.Policy{
		Paths: []string{"/v1/recipes"},
		Tiers: []anomaly.Tier{
			{Name: "free", Minute: 30, Hour: 500, Day: 3_000, Month: 50_000},
			{Name: "pro", Minute: 120, Hour: 5_000, Day: 50_000, Month: 1_000_000, Diversity: 80},
		},
	}, anomaly.Config{
		Limiter:  limiter.New(memstore.New(memstore.Options{})),
		Secret:   []byte("read this from a secret store"),
		Identify: func(r *http.Request) (anomaly.Caller, error) { return customers[r.Header.Get("X-Api-Key")], nil },
	})
	if err != nil {
		log.Fatal(err)
	}
	api := detector.Middleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := anomaly.FromContext(r.Context())
		if v.User == "" {
			http.Error(w, "send an API key", http.StatusUnauthorized)
			return
		}
		fmt.Fprintf(w, "%s for %s, in brief: %t", v.Category, v.User, v.ReduceDetail())
	}))

	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/v1/recipes/soups/7", nil)
	r.Header.Set("X-Api-Key", "key-1234")
	api.ServeHTTP(w, r)
	fmt.Println(w.Body)
	fmt.Println(w.Header().Get("X-SDK-Quota-Remaining-Minute"), "left this minute")
	// Output:
	// recipes/soups for acme, in brief: false
	// 119 left this minute
}

func ExampleVerifyTrace() {
	secret := []byte("read this from a secret store")
	detector, err := anomaly.New(
		anomaly.Policy{Tiers: []anomaly.Tier{{Name: "free", Minute: 30, Hour: 500, Day: 3_000, Month: 50_000}}},
		anomaly.Config{Limiter: limiter.New(memstore.New(memstore.Options{})), Secret: secret},
	)
	if err != nil {
		log.Fatal(err)
	}
	v, err := detector.Check(context.Background(), anomaly.Call{User: "acme", Category: "soups"})
	if err != nil {
		log.Fatal(err)
	}

	trace, err := anomaly.VerifyTrace(secret, v.Trace)
	fmt.Println(trace.User, trace.Resource, err)
	// Output: acme soups <nil>
}
