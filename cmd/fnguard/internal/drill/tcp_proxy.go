package drill

import (
	"context"
	"io"
	"net"
	"sync"
)

// tcpProxy forwards connections to target until disconnect is called.
type tcpProxy struct {
	listener net.Listener
	target   string
	// ctx is canceled by disconnect, which closes current and future connections.
	ctx        context.Context
	disconnect context.CancelFunc
	goroutines sync.WaitGroup
}

func startTCPProxy(target string) (*tcpProxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &tcpProxy{listener: listener, target: target}
	p.ctx, p.disconnect = context.WithCancel(context.Background())
	p.goroutines.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			p.goroutines.Go(func() { p.forward(conn) })
		}
	})
	return p, nil
}

func (p *tcpProxy) forward(client net.Conn) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(p.ctx, "tcp", p.target)
	if err != nil {
		return
	}
	defer server.Close()
	connCtx, cancel := context.WithCancel(p.ctx)
	defer cancel()
	p.goroutines.Go(func() { _, _ = io.Copy(server, client); cancel() })
	p.goroutines.Go(func() { _, _ = io.Copy(client, server); cancel() })
	<-connCtx.Done()
}

func (p *tcpProxy) addr() string { return p.listener.Addr().String() }

func (p *tcpProxy) close() {
	p.disconnect()
	_ = p.listener.Close()
	p.goroutines.Wait()
}
