package process

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"syscall"
	"time"
)

// A child binds its port some time after FreeAddr chose it, so nothing else may
// take the port in between. The ports lie below the range that kernels use for
// outgoing connections, and each process draws from blocks of its own, which it
// claims by listening on a block's first port.
const (
	firstPort        = 12_000
	blockSize        = 100
	blockCount       = 100
	maxClaimedBlocks = 4
)

var ports struct {
	sync.Mutex

	claims []net.Listener
	next   int
}

// FreeAddr returns a loopback address on which nothing listens, and which no
// caller in any process was given recently.
func FreeAddr() (string, error) {
	ports.Lock()
	defer ports.Unlock()
	// A child that is forked meanwhile would keep the probe's socket listening until it execs.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	for range blockSize * blockCount {
		isClaim := ports.next%blockSize == 0
		if isClaim {
			ports.next = firstPort + blockSize*rand.N(blockCount)
		}
		addr := net.JoinHostPort("127.0.0.1", strconv.Itoa(ports.next))
		l, err := net.Listen("tcp", addr)
		switch {
		case err == nil && isClaim:
			ports.next++
			if ports.claims = append(ports.claims, l); len(ports.claims) > maxClaimedBlocks {
				_ = ports.claims[0].Close()
				ports.claims = ports.claims[1:]
			}
		case err == nil:
			ports.next++
			return addr, l.Close()
		case !isClaim:
			ports.next++
		}
	}
	return "", errors.New("no free port on 127.0.0.1")
}

// Listening reports whether something accepts connections at addr.
func Listening(addr string) bool {
	conn, err := net.DialTimeout("tcp", addr, time.Second)
	if err != nil {
		return false
	}
	_ = conn.Close()
	return true
}
