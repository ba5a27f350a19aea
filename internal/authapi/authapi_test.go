package authapi_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/fnguard/fnguard/internal/authapi"
)

func TestCallAdminClassifiesFailures(t *testing.T) {
	for _, test := range []struct {
		status                      int
		body                        string
		expectedCode, expectedError string
	}{
		{400, `{"error": {"message": "QUOTA_EXCEEDED : details"}}`, "QUOTA_EXCEEDED", "accounts:lookup: HTTP 400 QUOTA_EXCEEDED : details"},
		{400, `{"error": {"message": "USER_NOT_FOUND"}}`, "USER_NOT_FOUND", "accounts:lookup: HTTP 400 USER_NOT_FOUND"},
		{502, `<html>`, "", "accounts:lookup: HTTP 502 Bad Gateway"},
	} {
		server := httptest.NewTestServer(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, test.body, test.status)
		}))
		client := authapi.Client{HTTP: server.Client(), BaseURL: "http://127.0.0.1/v1"}
		err := client.CallAdmin(t.Context(), "accounts:lookup", nil, nil)
		status, ok := errors.AsType[*authapi.StatusError](err)
		if !ok || status.Code() != test.expectedCode || err.Error() != test.expectedError || errors.Is(err, authapi.ErrNoResponse) {
			t.Errorf("%s: got %v, expected %s", test.body, err, test.expectedError)
		}
	}
}

func TestEmulatorClientAuthenticatesAndNamesItsProject(t *testing.T) {
	server := httptest.NewTestServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.URL.Path != "/identitytoolkit.googleapis.com/v1/accounts:signInWithPassword" ||
			r.Header.Get("Authorization") != "Bearer owner" || !strings.Contains(string(body), `"targetProjectId":"demo-shop"`) {
			t.Errorf("the emulator received %v %v %s", r.URL, r.Header, body)
		}
		fmt.Fprint(w, `{"idToken":"id","refreshToken":"refresh"}`)
	}))
	client := authapi.NewEmulatorClient("127.0.0.1:9099", "demo-shop", server.Client())
	session, err := client.SignInWithPassword(t.Context(), "ann@example.com", "password")
	if err != nil || session.IDToken != "id" || !strings.Contains(string(session.Body), "refresh") {
		t.Errorf("got %+v, %v", session, err)
	}
}
