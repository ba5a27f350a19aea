package redisstore

import (
	"context"
	"errors"
	"net"
	"os"
	"syscall"
	"time"
)

type dialer = func(ctx context.Context, network, addr string) (net.Conn, error)

// wrapDialer keeps go-redis from treating a reachable server as failed.
func wrapDialer(dial dialer) dialer {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		switch {
		case errors.Is(err, syscall.ECONNREFUSED):
			unconnected, _ := net.Pipe()
			return dialErrorConn{unconnected, err}, nil
		case err != nil:
			return nil, err
		}
		if socket, ok := conn.(syscall.Conn); ok { // go-redis checks an idle connection through this
			return gracePeriodSocket{gracePeriodConn{conn}, socket}, nil
		}
		return gracePeriodConn{conn}, nil
	}
}

// dialErrorConn defers ECONNREFUSED until the connection is used. After a few failed
// dials go-redis would fail every call and probe once a second in the
// background, and so notice a restarted server late, or without CPU never.
type dialErrorConn struct {
	net.Conn

	dialErr error
}

func (c dialErrorConn) Read([]byte) (int, error)  { return 0, c.dialErr }
func (c dialErrorConn) Write([]byte) (int, error) { return 0, c.dialErr }

// deadlineGracePeriod is how long a gracePeriodConn waits past a deadline.
const deadlineGracePeriod = 25 * time.Millisecond

// gracePeriodConn retries a read or write once after its deadline. A starting
// instance can be descheduled for longer than its timeout, and would otherwise
// report a timeout with the reply waiting in its socket.
type gracePeriodConn struct{ net.Conn }

type gracePeriodSocket struct {
	gracePeriodConn
	syscall.Conn
}

func (c gracePeriodConn) Read(b []byte) (int, error) { return c.transferWithRetry(net.Conn.Read, b) }

func (c gracePeriodConn) Write(b []byte) (int, error) { return c.transferWithRetry(net.Conn.Write, b) }

func (c gracePeriodConn) transferWithRetry(transfer func(net.Conn, []byte) (int, error), b []byte) (int, error) {
	n, err := transfer(c.Conn, b)
	if n == 0 && errors.Is(err, os.ErrDeadlineExceeded) && c.SetDeadline(time.Now().Add(deadlineGracePeriod)) == nil {
		return transfer(c.Conn, b)
	}
	return n, err
}
