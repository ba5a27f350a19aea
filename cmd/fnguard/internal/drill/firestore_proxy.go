package drill

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
)

// firestoreProxy is a gRPC reverse proxy to the Firestore emulator.
type firestoreProxy struct {
	server    *httptest.Server
	transport *http.Transport
}

// startFirestoreProxy passes each RPC to intercept, which responds or forwards it to next.
func startFirestoreProxy(firestoreAddr string, intercept func(w http.ResponseWriter, r *http.Request, next http.Handler)) firestoreProxy {
	var grpc http.Protocols
	grpc.SetUnencryptedHTTP2(true)
	p := firestoreProxy{transport: &http.Transport{Protocols: &grpc}}
	next := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", firestoreAddr },
		Transport: p.transport,
		ErrorLog:  log.New(io.Discard, "", 0), // Instances report their own failures.
	}
	p.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { intercept(w, r, next) }))
	p.server.Config.Protocols = &grpc
	p.server.Start()
	return p
}

func (p firestoreProxy) addr() string { return p.server.Listener.Addr().String() }

func (p firestoreProxy) close() {
	p.server.CloseClientConnections()
	p.server.Close()
	p.transport.CloseIdleConnections()
}
