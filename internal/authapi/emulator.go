package authapi

import (
	"cmp"
	"maps"
	"net/http"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const (
	// EmulatorAccessToken is the bearer token that the Auth emulator accepts as an administrator's.
	EmulatorAccessToken = "owner"
	// IDTokenIssuerPrefix precedes the project id in the issuer of an ID token.
	IDTokenIssuerPrefix = "https://securetoken.google.com/"
)

// NewEmulatorClient returns a client of the Auth emulator at host. Its HTTP field
// is a copy of base that authenticates as an administrator and redirects every
// request to the emulator, so the Admin SDK can use it too.
func NewEmulatorClient(host, project string, base *http.Client) Client {
	httpClient := *base
	httpClient.Transport = emulatorTransport{host: host, next: cmp.Or(base.Transport, http.DefaultTransport)}
	return Client{HTTP: &httpClient, Project: project, BaseURL: "http://" + host + "/" + productionHost + "/v1", isEmulator: true}
}

type emulatorTransport struct {
	host string
	next http.RoundTripper
}

func (t emulatorTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	if r.URL.Host != t.host {
		r.URL.Path = "/" + r.URL.Host + r.URL.Path
		r.URL.Scheme, r.URL.Host, r.Host = "http", t.host, t.host
	}
	r.Header.Set("Authorization", "Bearer "+EmulatorAccessToken)
	return t.next.RoundTrip(r)
}

// An UnsignedToken is an ID token like the Auth emulator's. Only an instance in
// local mode accepts one.
type UnsignedToken struct {
	Project, UID string
	IssuedAt     time.Time
	Lifetime     time.Duration
	// Claims are added to the standard claims, and override them.
	Claims map[string]any
}

// Encode returns the token as a JWT. It fails if a claim cannot be encoded as JSON.
func (t UnsignedToken) Encode() (string, error) {
	claims := jwt.MapClaims{
		"iss": IDTokenIssuerPrefix + t.Project,
		"aud": t.Project,
		"sub": t.UID,
		"iat": t.IssuedAt.Unix(),
		"exp": t.IssuedAt.Add(t.Lifetime).Unix(),
	}
	maps.Copy(claims, t.Claims)
	return jwt.NewWithClaims(jwt.SigningMethodNone, claims).SignedString(jwt.UnsafeAllowNoneSignatureType)
}
