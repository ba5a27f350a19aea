package claims

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/fnguard/fnguard/breaker"
	"github.com/fnguard/fnguard/internal/authapi"
)

const requestTimeout = 3 * time.Second

var (
	// ErrNoUser is wrapped by the permanent error for claims whose user is not in Auth.
	ErrNoUser = errors.New("no such user in Auth")
	// ErrUnknownOutcome is wrapped by the error of a write that Auth may or may
	// not apply. The user's next update waits until the lease has expired.
	ErrUnknownOutcome = errors.New("the outcome of the write is unknown")

	errNoResponse = errors.New("the request may have reached Auth")
)

// Auth is a project's Firebase Auth. It is called through its REST API, because
// the Admin SDK adds four retries of its own that cannot be turned off.
type Auth struct {
	// Client adds the credentials, as one from google.DefaultClient does.
	Client  *http.Client
	Project string
	// URL is the root of the API, up to and including "/v1". Default: Google's.
	URL string
}

func (a Auth) getClaims(ctx context.Context, uid string) (Claims, error) {
	var reply struct {
		Users []struct {
			CustomAttributes string `json:"customAttributes"`
		} `json:"users"`
	}
	err := a.post(ctx, "accounts:lookup", map[string][]string{"localId": {uid}}, &reply)
	if errors.Is(err, errNoResponse) && !errors.Is(err, context.DeadlineExceeded) {
		return nil, breaker.Transient(err)
	} else if err != nil {
		return nil, err
	}
	if len(reply.Users) == 0 {
		return nil, breaker.Permanent(ErrNoUser)
	}
	claims, err := decodeClaims([]byte(cmp.Or(reply.Users[0].CustomAttributes, "{}")))
	if err != nil {
		return nil, breaker.Permanent(fmt.Errorf("the stored claims are not a JSON object: %w", err))
	}
	return claims, nil
}

func (a Auth) setClaims(ctx context.Context, uid string, claims Claims) error {
	data, err := encodeClaims(claims)
	if err != nil {
		return err
	}
	err = a.post(ctx, "accounts:update", map[string]string{"localId": uid, "customAttributes": string(data)}, nil)
	if errors.Is(err, errNoResponse) {
		return fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
	}
	return err
}

// post makes one request, and classifies its failure.
func (a Auth) post(ctx context.Context, method string, request, response any) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()

	err := authapi.Client{HTTP: a.Client, Project: a.Project, BaseURL: a.URL}.CallAdmin(ctx, method, request, response)
	// A transient transport error is a failure to connect, so nothing was sent.
	if errors.Is(err, authapi.ErrNoResponse) && !breaker.IsTransient(err) {
		return fmt.Errorf("%w: %w", errNoResponse, err)
	}
	status, ok := errors.AsType[*authapi.StatusError](err)
	if !ok {
		return err
	}
	switch status.Code() {
	case "USER_NOT_FOUND":
		return breaker.Permanent(fmt.Errorf("%s: %w", method, ErrNoUser))
	case "QUOTA_EXCEEDED", "TOO_MANY_ATTEMPTS_TRY_LATER": // these come as HTTP 400
		return breaker.Transient(err)
	}
	if status.StatusCode == http.StatusBadGateway || status.StatusCode == http.StatusGatewayTimeout {
		return fmt.Errorf("%w: %w", errNoResponse, err) // the gateway timed out, but Auth may still apply the write
	}
	return breaker.ByHTTPStatus(status.StatusCode, err)
}
