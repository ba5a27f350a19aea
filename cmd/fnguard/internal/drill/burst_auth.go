package drill

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// throttledAuth is a proxy that adds a write quota and outages to the Auth emulator.
type throttledAuth struct {
	server *httptest.Server
	quota  *rate.Limiter

	mu  sync.Mutex
	log authLog
}

// authLog records the requests to throttledAuth.
type authLog struct {
	requests, writes, throttled int
	outageStart, outageEnd      time.Time
	// writtenAt is when each user's first write succeeded.
	writtenAt map[string]time.Time
}

// startThrottledAuth allows a burst of one second's writes.
func startThrottledAuth(emulatorAddr string, writesPerSecond int) *throttledAuth {
	a := &throttledAuth{
		quota: rate.NewLimiter(rate.Limit(writesPerSecond), writesPerSecond),
		log:   authLog{writtenAt: map[string]time.Time{}},
	}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: emulatorAddr})
	proxy.Transport = &http.Transport{MaxIdleConnsPerHost: 100, IdleConnTimeout: time.Second} // Node closes idle connections after 5 s.
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	a.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		isWrite := strings.HasSuffix(r.URL.Path, "/accounts:update")
		if status, message := a.admit(isWrite); status != http.StatusOK {
			w.WriteHeader(status)
			fmt.Fprintf(w, `{"error": {"code": %d, "message": %q}}`, status, message)
			return
		}
		requestBody, _ := io.ReadAll(r.Body) // The emulator rejects a truncated body.
		r.Body = io.NopCloser(bytes.NewReader(requestBody))
		r.Header.Del("Accept-Encoding")
		response := httptest.NewRecorder()
		proxy.ServeHTTP(response, r)
		if isWrite && response.Code == http.StatusOK {
			a.recordWrite(requestBody)
		}
		w.WriteHeader(response.Code)
		_, _ = response.Body.WriteTo(w)
	}))
	return a
}

func (a *throttledAuth) addr() string { return a.server.Listener.Addr().String() }

func (a *throttledAuth) admit(isWrite bool) (status int, message string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.log.requests++
	if isWrite {
		a.log.writes++
	}
	switch {
	case time.Now().Before(a.log.outageEnd):
		return http.StatusServiceUnavailable, "UNAVAILABLE"
	case isWrite && !a.quota.Allow():
		a.log.throttled++
		return http.StatusBadRequest, "QUOTA_EXCEEDED : Exceeded quota for updating account information."
	}
	return http.StatusOK, ""
}

func (a *throttledAuth) recordWrite(request []byte) {
	var user account
	_ = json.Unmarshal(request, &user) // The emulator has accepted it.
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, exists := a.log.writtenAt[user.UID]; !exists {
		a.log.writtenAt[user.UID] = time.Now()
	}
}

func (a *throttledAuth) startOutage(d time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.log.outageStart, a.log.outageEnd = time.Now(), time.Now().Add(d)
}

func (a *throttledAuth) countWrittenUsers() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.log.writtenAt)
}

// close waits for the requests in flight, and returns the final log.
func (a *throttledAuth) close() authLog {
	a.server.Close()
	return a.log
}
