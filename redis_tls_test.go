package fnguard_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fnguard/fnguard/internal/testenv"
)

type certificate struct {
	template *x509.Certificate
	key      *ecdsa.PrivateKey
	pem      string
}

// issueCertificate creates a CA or, given one, a certificate for the loopback address.
func issueCertificate(t *testing.T, ca *certificate) *certificate {
	t.Helper()
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	c := &certificate{key: key, template: &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, NotAfter: time.Now().Add(time.Hour),
		IsCA: ca == nil, BasicConstraintsValid: true, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}}
	if ca == nil {
		ca = c
	}
	der, err := x509.CreateCertificate(rand.Reader, c.template, ca.template, key.Public(), ca.key)
	if err != nil {
		t.Fatal(err)
	}
	c.pem = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	return c
}

func writeTempFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestRedisWithTLSAPasswordAndSeveralCAs(t *testing.T) {
	t.Parallel()
	retiring, current := issueCertificate(t, nil), issueCertificate(t, nil)
	server := issueCertificate(t, current)
	key, _ := x509.MarshalECPrivateKey(server.key)
	host, port, _ := net.SplitHostPort(getClosedAddress(t))
	testenv.Redis(t, "--requirepass", "p#ss$word", "--tls-port", port, "--tls-auth-clients", "no",
		"--tls-cert-file", writeTempFile(t, "file.pem", server.pem),
		"--tls-key-file", writeTempFile(t, "file.pem", string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: key}))))

	both := retiring.pem + current.pem
	connect := func(password, cas string) *program {
		return startProgram(t, "main", "twice", "REDIS_HOST="+host, "REDIS_PORT="+port, "REDIS_PASSWORD="+password, "REDIS_CA_CERT="+cas)
	}
	got := collectStatuses(t,
		connect("p#ss$word", both),
		connect("p#ss$word\n", strings.TrimSpace(current.pem)+retiring.pem),
		connect("p#ss$word", strings.ReplaceAll(both, "\n", `\n`)),
		connect("p#ss$word", writeTempFile(t, "file.pem", strings.ReplaceAll(both, "\n", "\r\n"))))
	if expected := "[200 200 429 429]"; got != expected {
		t.Errorf("got %s, expected %s", got, expected)
	}
	for cause, p := range map[string]*program{"unknown authority": connect("p#ss$word", retiring.pem), "WRONGPASS": connect("wrong", both)} {
		if got := collectStatuses(t, p); got != "[503]" || !strings.Contains(p.stop(t), cause) {
			t.Errorf("got %s, expected 503 and %q in the log:\n%s", got, cause, &p.stderr)
		}
	}
}
