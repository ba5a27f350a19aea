package httplimit_test

import (
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/fnguard/fnguard/limiter/httplimit"
)

const peer = "192.0.2.200"

func newForwardedRequest(lines ...string) *http.Request {
	return &http.Request{RemoteAddr: peer + ":4711", Header: http.Header{"X-Forwarded-For": lines}}
}

func newCDNRequest(forwardedFor, client string) *http.Request {
	r := newForwardedRequest(forwardedFor)
	r.Header.Set("Fastly-Client-IP", client)
	return r
}

func TestClientIP(t *testing.T) {
	cloudRun, hosting := httplimit.CloudRun(), httplimit.FirebaseHosting()
	balancer := httplimit.GoogleLoadBalancer(netip.MustParseAddr("198.51.100.1"), netip.MustParseAddr("2001:db8:b::1"))
	for name, c := range map[string]struct {
		proxy    httplimit.Proxy
		request  *http.Request
		expected string
	}{
		"no trust by default":      {httplimit.Proxy{}, newCDNRequest("203.0.113.7", "203.0.113.8"), peer},
		"negative hops":            {httplimit.TrustHops(-1), newForwardedRequest("203.0.113.7"), peer},
		"no header":                {cloudRun, newForwardedRequest(), peer},
		"an empty header":          {cloudRun, newForwardedRequest(""), peer},
		"the last entry":           {cloudRun, newForwardedRequest("10.0.0.1, 203.0.113.7"), "203.0.113.7"},
		"the last line":            {cloudRun, newForwardedRequest("10.0.0.1", "10.0.0.2,203.0.113.7"), "203.0.113.7"},
		"hops across lines":        {httplimit.TrustHops(3), newForwardedRequest("10.0.0.1, 203.0.113.7", "10.0.0.2, 10.0.0.3"), "203.0.113.7"},
		"too few hops":             {httplimit.TrustHops(2), newForwardedRequest("203.0.113.7"), peer},
		"no address at that hop":   {cloudRun, newForwardedRequest("203.0.113.7, unknown"), peer},
		"a long forged part":       {cloudRun, newForwardedRequest(strings.Repeat(",", 1<<20) + "203.0.113.7"), "203.0.113.7"},
		"a peer with no address":   {cloudRun, &http.Request{RemoteAddr: "@"}, "unknown"},
		"an IPv6 peer":             {cloudRun, &http.Request{RemoteAddr: "[fe80::1%eth0]:80"}, "fe80::/64"},
		"through the balancer":     {balancer, newForwardedRequest("10.0.0.1, 203.0.113.7,198.51.100.1"), "203.0.113.7"},
		"its IPv6 front end":       {balancer, newForwardedRequest("2001:db8::7, 2001:db8:b::1"), "2001:db8::/64"},
		"bypassing the balancer":   {balancer, newForwardedRequest("10.0.0.1, 198.51.100.1, 203.0.113.7"), "203.0.113.7"},
		"through Hosting":          {hosting, newCDNRequest("10.0.0.1, 66.249.82.1", "203.0.113.7"), "203.0.113.7"},
		"bypassing Hosting":        {hosting, newCDNRequest("66.249.82.1, 203.0.113.7", "10.0.0.1"), "203.0.113.7"},
		"Hosting sends no address": {hosting, newCDNRequest("66.249.82.1", "nobody"), "66.249.82.1"},
		"Hosting, other networks":  {httplimit.FirebaseHosting(netip.MustParsePrefix("10.0.0.0/8")), newCDNRequest("10.0.0.1", "203.0.113.7"), "203.0.113.7"},
	} {
		if got := c.proxy.ClientIP(c.request); got != c.expected {
			t.Errorf("%s: %q, expected %q", name, got, c.expected)
		}
	}
}

func TestAddressesAreNormalized(t *testing.T) {
	for expected, notations := range map[string][]string{
		"203.0.113.7":       {" 203.0.113.7\t", "203.0.113.7:443", "::ffff:203.0.113.7", "[::FFFF:cb00:7107]:443", "64:ff9b::203.0.113.7"},
		"203.0.113.8":       {"::ffff:203.0.113.8", "64:ff9b::cb00:7108"},
		"2001:db8:0:1::/64": {"2001:db8:0:1::1", "2001:0DB8:0000:0001:ffff:ffff:ffff:ffff", "[2001:db8:0:1::2]", "[2001:db8:0:1::3%eth0]:443"},
		"2001:db8:0:2::/64": {"2001:db8:0:2::1"},
	} {
		for _, notation := range notations {
			if got := httplimit.CloudRun().ClientIP(newForwardedRequest(notation)); got != expected {
				t.Errorf("%q is %q, expected %q", notation, got, expected)
			}
		}
	}
}

func TestNoForgedHeaderChangesTheClient(t *testing.T) {
	const client, frontEnd = "203.0.113.7", "198.51.100.1"
	balancer := httplimit.GoogleLoadBalancer(netip.MustParseAddr(frontEnd))
	entry := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"", frontEnd, "66.249.82.1", "10.0.0.1", "[", "::1"}))
	rapid.Check(t, func(t *rapid.T) {
		forged := strings.Join(rapid.SliceOf(entry).Draw(t, "forged"), ",")
		for _, path := range []struct {
			proxy    httplimit.Proxy
			appended string
		}{
			{httplimit.CloudRun(), client}, {httplimit.FirebaseHosting(), client}, {balancer, client}, {balancer, client + "," + frontEnd},
		} {
			for _, r := range []*http.Request{newCDNRequest(forged+","+path.appended, entry.Draw(t, "CDN")), newForwardedRequest(forged, path.appended)} {
				if got := path.proxy.ClientIP(r); got != client {
					t.Fatalf("%q names %q", r.Header, got)
				}
			}
		}
	})
}
