package callable_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/fnguard/fnguard/callable"
	"github.com/fnguard/fnguard/callable/tokens"
)

func ExampleNew() {
	greet := func(_ context.Context, req callable.Request[string]) (string, error) {
		if req.Data == "" {
			return "", callable.Errorf(callable.InvalidArgument, "Say who to greet.")
		}
		return "Hello, " + req.Data, nil
	}
	handler, err := callable.New(greet, callable.Options{
		Verifier:     tokens.New("my-project", tokens.Options{}),
		Access:       callable.Anyone,
		SkipAppCheck: true,
	})
	if err != nil {
		log.Fatal(err)
	}

	for _, body := range []string{`{"data": "Ada"}`, `{"data": ""}`, `{"data": 7}`} {
		r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
		r.Header.Set("Content-Type", "application/json")
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, r)
		fmt.Println(w.Code, w.Body)
	}
	// Output:
	// 200 {"result":"Hello, Ada"}
	// 400 {"error":{"status":"INVALID_ARGUMENT","message":"Say who to greet."}}
	// 400 {"error":{"status":"INVALID_ARGUMENT","message":"Bad Request: data must be a string"}}
}
