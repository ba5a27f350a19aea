package drill

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/fnguard/fnguard/internal/firestoredb"
)

// rpcCounter is a Firestore proxy that counts the RPCs on the limiter's collection.
type rpcCounter struct {
	firestoreProxy

	count atomic.Int64
}

func startRPCCounter(firestoreAddr string) *rpcCounter {
	c := new(rpcCounter)
	c.firestoreProxy = startFirestoreProxy(firestoreAddr, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		// A Listen request stream never ends, and the limiter opens none.
		if !strings.HasSuffix(r.URL.Path, "/Listen") {
			message, _ := io.ReadAll(r.Body) // Firestore rejects a truncated message.
			if bytes.Contains(message, []byte("/"+firestoredb.RateLimits+"/")) {
				c.count.Add(1)
			}
			r.Body = io.NopCloser(bytes.NewReader(message))
		}
		next.ServeHTTP(w, r)
	})
	return c
}
