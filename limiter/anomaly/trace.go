package anomaly

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// A Trace says who fetched what, and when. Every admitted call gets one as a
// watermark: readable by whoever holds it, but only the secret can make one.
type Trace struct {
	User     string    `json:"user"`
	Tenant   string    `json:"tenant,omitempty"`
	Resource string    `json:"resource"`
	Time     time.Time `json:"time"`
}

// ErrForgedTrace reports a watermark that was altered or made with another secret.
var ErrForgedTrace = errors.New("the signature does not match: the trace was altered, or made with another secret")

// A watermark is "v1.FIELDS.HMAC". The fields are escaped, joined by spaces and
// then encoded, so that it survives headers, URLs and shells.
const traceVersion = "v1."

func (t Trace) sign(secret []byte) string {
	fields := strconv.FormatInt(t.Time.UnixMilli(), 10) + " " +
		url.QueryEscape(t.User) + " " + url.QueryEscape(t.Tenant) + " " + url.QueryEscape(t.Resource)
	body := traceVersion + base64.RawURLEncoding.EncodeToString([]byte(fields))
	return body + "." + computeSignature(secret, body)
}

func computeSignature(secret []byte, body string) string {
	mac := hmac.New(sha256.New, secret)
	mac.Write([]byte(body))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// VerifyTrace checks a watermark against the secret and returns what it records.
func VerifyTrace(secret []byte, watermark string) (Trace, error) {
	if len(secret) == 0 {
		return Trace{}, errors.New("no secret to check the trace against")
	}
	rest, versioned := strings.CutPrefix(watermark, traceVersion)
	encoded, mac, signed := strings.Cut(rest, ".")
	if !versioned || !signed {
		return Trace{}, fmt.Errorf("not a trace: expected %sFIELDS.SIGNATURE", traceVersion)
	}
	if !hmac.Equal([]byte(mac), []byte(computeSignature(secret, traceVersion+encoded))) {
		return Trace{}, ErrForgedTrace
	}
	decoded, err := base64.RawURLEncoding.DecodeString(encoded)
	fields := strings.Split(string(decoded), " ")
	if err != nil || len(fields) != 4 {
		return Trace{}, errors.New("the trace is signed but its fields cannot be read")
	}
	at, errTime := strconv.ParseInt(fields[0], 10, 64)
	user, errUser := url.QueryUnescape(fields[1])
	tenant, errTenant := url.QueryUnescape(fields[2])
	resource, errResource := url.QueryUnescape(fields[3])
	trace := Trace{User: user, Tenant: tenant, Resource: resource, Time: millis(at).toTime()}
	return trace, errors.Join(errTime, errUser, errTenant, errResource)
}
