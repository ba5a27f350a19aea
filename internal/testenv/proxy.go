package testenv

import (
	"strings"
	"testing"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"
)

// A Proxy forwards TCP through toxiproxy, for fault injection.
type Proxy struct {
	Addr  string
	t     testing.TB
	proxy *toxiproxy.Proxy
}

// NewProxy forwards to upstream until the test ends.
func NewProxy(t testing.TB, upstream string) *Proxy {
	t.Helper()
	server := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	proxy := toxiproxy.NewProxy(server, "test", "127.0.0.1:0", upstream)
	if err := proxy.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(proxy.Stop)
	return &Proxy{Addr: proxy.Listen, t: t, proxy: proxy}
}

// AddToxic adds a toxic, given in toxiproxy's JSON. By default it affects replies.
func (p *Proxy) AddToxic(toxic string) {
	p.t.Helper()
	if _, err := p.proxy.Toxics.AddToxicJson(strings.NewReader(toxic)); err != nil {
		p.t.Fatal(err)
	}
}

// ResetToxics removes every toxic.
func (p *Proxy) ResetToxics() { p.proxy.Toxics.ResetToxics(p.t.Context()) }
