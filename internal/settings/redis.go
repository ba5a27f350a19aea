package settings

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// Redis holds the connection settings of the Redis or Valkey server. It is not
// go-redis's Options, because a package that can reach that type takes seconds
// longer to compile, and the user's package reaches Settings.
type Redis struct {
	// URL has the port and the password, and is valid for [redis.ParseURL].
	URL *url.URL
	// TLS, if set, overrides the URL's TLS configuration.
	TLS *tls.Config
}

func (r *reader) readRedis() *Redis {
	if !r.readBool("USE_REDIS", true) {
		return nil
	}
	var server *url.URL
	var serverVariable string
	for _, name := range []string{"REDIS_URL", "VALKEY_URL", "REDIS_HOST"} {
		switch candidate := r.readRedisURL(name); {
		case candidate == nil:
		case server == nil:
			server, serverVariable = candidate, name
		case candidate.Host != server.Host:
			r.addError(name, "and %s name different servers; keep one", serverVariable)
		}
	}
	if server == nil {
		return nil
	}
	password, _ := server.User.Password()
	server.User = url.UserPassword(server.User.Username(), cmp.Or(password, r.readSecret("REDIS_PASSWORD")))
	source := r.readSecret("REDIS_CA_CERT")
	if source == "" {
		return &Redis{URL: server}
	}
	roots, err := loadCertificates(source)
	if err != nil {
		r.addError("REDIS_CA_CERT", "%v", err)
	}
	return &Redis{URL: server, TLS: &tls.Config{RootCAs: roots, ServerName: server.Hostname(), MinVersion: tls.VersionTLS12}}
}

// readRedisURL accepts a host, host:port or a URL in any of the variables. Its
// errors never show the value, which may hold a password.
func (r *reader) readRedisURL(name string) *url.URL {
	value := r.readString(name)
	if value == "" {
		return nil
	}
	const invalidURL = "is not a URL such as redis://:password@host:6379, with the password percent-encoded"
	server := &url.URL{Scheme: "redis", Host: value}
	if strings.Contains(value, "://") {
		if rest, ok := strings.CutPrefix(value, "valkey"); ok {
			value = "redis" + rest
		}
		var err error
		if server, err = url.Parse(value); err != nil {
			r.addError(name, invalidURL)
			return nil
		}
	}
	host, explicitPort, ok := splitAddress(server.Host)
	if !ok {
		r.addError(name, "is not a host, host:port or redis:// URL")
		return nil
	}
	port := r.readInt("REDIS_PORT", 0, 1, math.MaxUint16)
	if explicitPort != 0 && port != 0 && explicitPort != port {
		r.addError(name, "names port %d but REDIS_PORT is %d; keep one", explicitPort, port)
	}
	server.Host = net.JoinHostPort(host, strconv.Itoa(cmp.Or(explicitPort, port, 6379)))
	if _, err := redis.ParseURL(server.String()); err != nil {
		r.addError(name, invalidURL)
	}
	return server
}

var hostNamePattern = regexp.MustCompile(`^[\w.-]+$`)

// splitAddress parses a host with an optional port. A missing port is 0.
func splitAddress(address string) (host string, port int, ok bool) {
	host, digits, err := net.SplitHostPort(address)
	if err != nil {
		host = strings.Trim(address, "[]")
	} else if port, err = strconv.Atoi(digits); err != nil || port < 1 || port > math.MaxUint16 {
		return "", 0, false
	}
	_, err = netip.ParseAddr(host)
	return host, port, err == nil || hostNamePattern.MatchString(host)
}

// loadCertificates reads every CA from PEM text, or from the file that source names.
// Memorystore has two while it rotates them, so a corrupt one is an error at
// start-up rather than a failed handshake after the rotation.
func loadCertificates(source string) (*x509.CertPool, error) {
	const begin = "-----BEGIN"
	if !strings.Contains(source, begin) {
		file, err := os.ReadFile(source)
		if err != nil {
			return nil, fmt.Errorf("is neither PEM text nor a readable file: %w", errors.Unwrap(err))
		}
		source = string(file)
	}
	// Line breaks arrive escaped from one-line settings, and are missing where two files were joined.
	text := []byte(strings.NewReplacer(`\r`, "", `\n`, "\n", begin, "\n"+begin).Replace(source))
	roots := x509.NewCertPool()
	for i := range max(strings.Count(source, begin), 1) {
		var block *pem.Block
		if block, text = pem.Decode(text); block == nil {
			return nil, errors.New("holds text that is not a complete PEM certificate")
		}
		ca, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("has an invalid certificate, number %d: %w", i+1, err)
		}
		roots.AddCert(ca)
	}
	return roots, nil
}
