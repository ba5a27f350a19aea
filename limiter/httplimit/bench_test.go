package httplimit_test

import (
	"net/http"
	"testing"

	"github.com/fnguard/fnguard/limiter"
	"github.com/fnguard/fnguard/limiter/httplimit"
)

// discardWriter is a ResponseWriter that does no work, so that only the middleware is timed.
type discardWriter http.Header

func (d discardWriter) Header() http.Header       { return http.Header(d) }
func (discardWriter) WriteHeader(int)             {}
func (discardWriter) Write(b []byte) (int, error) { return len(b), nil }

func BenchmarkInMemory(b *testing.B) {
	for name, n := range map[string]int{"admitted": 1 << 40, "rejected": 1} {
		b.Run(name, func(b *testing.B) {
			limit, err := httplimit.New(newMemoryLimiter(), httplimit.Options{Limits: newIPLimits(limiter.PerHour(n)), Proxy: httplimit.CloudRun()})
			if err != nil {
				b.Fatal(err)
			}
			handler, w, r := limit(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})), discardWriter{}, newForwardedRequest("203.0.113.7")
			b.ReportAllocs()
			for b.Loop() {
				clear(w)
				handler.ServeHTTP(w, r)
			}
		})
	}
}
