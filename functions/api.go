package functions

import (
	"context"
	"fmt"
	"net/http"

	"github.com/fnguard/fnguard"
	"github.com/fnguard/fnguard/limiter/anomaly"
)

func init() {
	// The scraper detector applies the limits, and each handler requires a user if it needs one.
	fnguard.BuildHTTP("api", buildAPI, fnguard.Options{Access: fnguard.Anyone, SkipAppCheck: true, Unlimited: true})
}

var apiPolicy = anomaly.Policy{
	Tiers: []anomaly.Tier{
		{Name: "free", Minute: 30, Hour: 500, Day: 3_000, Month: 50_000},
		{Name: "standard", Minute: 60, Hour: 1_500, Day: 10_000, Month: 200_000},
		{Name: "enterprise", Minute: 120, Hour: 5_000, Day: 50_000, Month: 1_000_000},
	},
	Paths: []string{
		"/api/sdk/", "/api/compliance/",
		"/api/v1/tom", "/api/v1/dsfa", "/api/v1/vvt", "/api/v1/controls", "/api/v1/assessment", "/api/v1/eh", "/api/v1/namespace",
	},
}

const (
	adminPath   = "/api/admin/middleware/sdk-protection"
	consolePath = "/api/admin/console"
)

func buildAPI(ctx context.Context) (http.Handler, error) {
	detector, err := fnguard.Protect(ctx, apiPolicy)
	if err != nil {
		return nil, err
	}
	var pages catalogue

	mux := http.NewServeMux()
	mux.Handle("/", detector.Middleware(&pages))
	mux.Handle(adminPath+"/", http.StripPrefix(adminPath, detector.Admin()))
	mux.HandleFunc("GET /health", serveHealth)
	mux.HandleFunc("GET /api/health", serveHealth)
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		fmt.Fprintf(w, "# TYPE catalogue_pages_total counter\ncatalogue_pages_total %d\n", pages.servedCount.Load())
	})
	return mux, fnguard.MountConsole(ctx, mux, consolePath, fnguard.ConsoleOptions{Guard: detector})
}

func serveHealth(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintln(w, `{"status":"ok"}`)
}
