package functions

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"net/http"
	"sync/atomic"

	"github.com/fnguard/fnguard/limiter/anomaly"
	"github.com/fnguard/fnguard/limiter/httplimit"
)

// catalogue generates sample compliance measures for any category.
type catalogue struct {
	servedCount atomic.Int64 // on this instance
}

type cataloguePage struct {
	Category string    `json:"category"`
	Tenant   string    `json:"tenant,omitempty"`
	Measures []measure `json:"measures"`
}

type measure struct {
	ID    string `json:"id"`
	Title string `json:"title"`
	// Guidance is the valuable content, which is omitted for throttled callers.
	Guidance string `json:"guidance,omitempty"`
}

// ServeHTTP takes the category from the scraper detector and not from the path, so that
// nothing is served that was not counted.
func (c *catalogue) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch v := anomaly.FromContext(r.Context()); {
	case v.Category == "":
		httplimit.Problem{Status: http.StatusNotFound}.Write(w)
	case v.User == "":
		w.Header().Set("WWW-Authenticate", "Bearer")
		httplimit.Problem{Status: http.StatusUnauthorized, Detail: "Send a valid Firebase ID token as a Bearer token."}.Write(w)
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD")
		httplimit.Problem{Status: http.StatusMethodNotAllowed}.Write(w)
	default:
		c.servedCount.Add(1)
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "private")
		page := cataloguePage{Category: v.Category, Tenant: v.Tenant, Measures: generateMeasures(v.Category, v.ReduceDetail())}
		_ = json.NewEncoder(w).Encode(page) // fails only if the client has disconnected
	}
}

var (
	duties  = []string{"Document", "Review", "Restrict", "Test", "Monitor"}
	assets  = []string{"access rights", "backups", "retention periods", "suppliers", "encryption keys", "audit logs", "incident plans"}
	periods = []string{"week", "month", "quarter"}
)

func generateMeasures(category string, brief bool) []measure {
	seed := int(crc32.ChecksumIEEE([]byte(category)) >> 8)
	measures := make([]measure, 3)
	for i := range measures {
		n := seed + i
		asset := assets[n%len(assets)]
		measures[i] = measure{ID: fmt.Sprintf("%06x-%d", seed, i+1), Title: duties[n%len(duties)] + " " + asset}
		if !brief {
			measures[i].Guidance = fmt.Sprintf("Name an owner for %s, who files evidence every %s.", asset, periods[n%len(periods)])
		}
	}
	return measures
}
