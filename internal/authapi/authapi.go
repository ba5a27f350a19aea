// Package authapi is a client of Firebase Auth's REST API, for Google's service
// and for the Auth emulator. Unlike the Admin SDK, it never retries a request.
package authapi

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
)

const (
	productionHost   = "identitytoolkit.googleapis.com"
	maxResponseBytes = 1 << 20
)

// ErrNoResponse is wrapped, together with the transport's error, by the error of
// a request that received no HTTP response.
var ErrNoResponse = errors.New("no response from Auth")

// A StatusError is a response with a status other than 200.
type StatusError struct {
	StatusCode int
	// Message has the form "QUOTA_EXCEEDED : details". It is empty if the body
	// is not an Auth error, as in a proxy's error page.
	Message string
}

func (e *StatusError) Error() string {
	return fmt.Sprintf("HTTP %d %.200s", e.StatusCode, cmp.Or(e.Message, http.StatusText(e.StatusCode)))
}

// Code returns the error code at the start of Message.
func (e *StatusError) Code() string {
	if end := strings.IndexAny(e.Message, " :"); end >= 0 {
		return e.Message[:end]
	}
	return e.Message
}

// A Client calls the Auth API of one project.
type Client struct {
	// HTTP sends the requests. For CallAdmin it must add credentials.
	HTTP    *http.Client
	Project string
	// BaseURL is the root of the API, including "/v1". The default is Google's.
	BaseURL string
	// APIKey is the project's Web API key, which SignInWithPassword requires.
	APIKey string

	// isEmulator is set by NewEmulatorClient.
	isEmulator bool
}

// CallAdmin calls a project-scoped method, such as "accounts:lookup", with request
// as its JSON body. It decodes the result into response, unless that is nil.
func (c Client) CallAdmin(ctx context.Context, method string, request, response any) error {
	body, err := c.post(ctx, "projects/"+url.PathEscape(c.Project)+"/"+method, request)
	if err == nil && response != nil {
		err = json.Unmarshal(body, response)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", method, err)
	}
	return nil
}

// A Session is the result of a sign-in.
type Session struct {
	IDToken string `json:"idToken"`
	// Body is Auth's complete response, which includes the refresh token.
	Body []byte `json:"-"`
}

// SignInWithPassword exchanges an e-mail address and a password for tokens.
func (c Client) SignInWithPassword(ctx context.Context, email, password string) (session Session, err error) {
	const method = "accounts:signInWithPassword"
	request := map[string]any{"email": email, "password": password, "returnSecureToken": true}
	if c.isEmulator {
		request["targetProjectId"] = c.Project // the emulator cannot map an API key to a project
	}
	if session.Body, err = c.post(ctx, method, request); err == nil {
		err = json.Unmarshal(session.Body, &session)
	}
	if err != nil {
		return Session{}, fmt.Errorf("%s: %w", method, err)
	}
	return session, nil
}

// post returns the body of a response with status 200.
func (c Client) post(ctx context.Context, path string, payload any) ([]byte, error) {
	body, err := json.Marshal(payload)
	if err != nil {
		return nil, err
	}
	endpoint := cmp.Or(c.BaseURL, "https://"+productionHost+"/v1") + "/" + path
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if c.APIKey != "" {
		request.Header.Set("X-Goog-Api-Key", c.APIKey) // a query parameter would appear in every error
	}
	response, err := c.HTTP.Do(request)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoResponse, err)
	}
	defer response.Body.Close()

	content := io.LimitReader(response.Body, maxResponseBytes)
	if c.isEmulator {
		content = response.Body // local tools list every account
	}
	if body, err = io.ReadAll(content); err != nil || response.StatusCode == http.StatusOK {
		return body, err
	}
	var failure struct{ Error struct{ Message string } }
	_ = json.Unmarshal(body, &failure) // any other body leaves Message empty
	return nil, &StatusError{StatusCode: response.StatusCode, Message: failure.Error.Message}
}
