package emulator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"
)

// errTimeout means that a function exceeded its declared timeout.
var errTimeout = errors.New("the function exceeded its timeout")

// Do sends req to an instance of a function, as the gateway does: under the
// function's concurrency, instance cap and timeout. Of the URL, only the path
// and query are used, and the function need not be public.
// The request holds its slot until the response's body is closed.
func (f *Fleet) Do(function string, req *http.Request) (*http.Response, error) {
	startTime := time.Now()
	record := Request{Instance: InstanceID{Function: function}, Method: req.Method, Path: cmp.Or(req.URL.EscapedPath(), "/")}
	release := func() {}
	finish := sync.OnceFunc(func() {
		release()
		record.Duration = time.Since(startTime)
		f.cfg.OnRequest(record)
	})
	fail := func(err error) (*http.Response, error) {
		record.Status, record.Err = getErrorStatus(err), err
		finish()
		return nil, err
	}

	p, err := f.getPool(function)
	if err != nil {
		return fail(err)
	}
	in, err := p.acquire(req.Context())
	if err != nil {
		return fail(err)
	}
	record.Instance, record.Cold = in.id, !in.isReady()
	release = func() { p.release(in) }
	if err := in.waitUntilReady(req.Context()); err != nil {
		return fail(err)
	}

	ctx, cancel := context.WithTimeoutCause(req.Context(), time.Duration(p.getFunction().TimeoutSeconds)*time.Second, errTimeout)
	release = func() { cancel(); p.release(in) }
	// An instance that drops a connection has most likely crashed. Its exit is
	// noticed a little later, and the slot must not go to the queue meanwhile.
	onDisconnect := func() {
		if ctx.Err() == nil {
			p.remove(in)
		}
	}
	req = req.Clone(ctx)
	req.URL.Scheme, req.URL.Host, req.RequestURI = "http", in.addr, ""
	resp, err := f.launcher.transport.RoundTrip(req)
	if err != nil {
		onDisconnect()
		return fail(fmt.Errorf("%s did not respond: %w", in.id, cmp.Or(context.Cause(ctx), err)))
	}
	record.Status = resp.StatusCode
	resp.Body = slotBody{resp.Body, onDisconnect, finish}
	return resp, nil
}

// getErrorStatus returns the status with which Cloud Run responds instead of the function.
func getErrorStatus(err error) int {
	const clientClosedRequest = 499
	switch {
	case errors.Is(err, ErrNoFunction):
		return http.StatusNotFound
	case errors.Is(err, errPrivate):
		return http.StatusForbidden
	case errors.Is(err, ErrBusy):
		return http.StatusTooManyRequests
	case errors.Is(err, errTimeout):
		return http.StatusGatewayTimeout
	case errors.Is(err, context.Canceled):
		return clientClosedRequest
	default:
		return http.StatusServiceUnavailable
	}
}

// slotBody frees a request's slot when it is closed.
type slotBody struct {
	io.ReadCloser

	onDisconnect, finish func()
}

func (b slotBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		b.onDisconnect()
	}
	return n, err
}

func (b slotBody) Close() error {
	defer b.finish()
	return b.ReadCloser.Close()
}
