package emulator

import (
	"cmp"
	"time"

	"github.com/alicebob/miniredis/v2"
)

// startEmbeddedRedis serves miniredis from this process.
func startEmbeddedRedis(addr string) (boundAddr string, stop func(), err error) {
	server := miniredis.NewMiniRedis()
	if err := server.StartAddr(cmp.Or(addr, "127.0.0.1:0")); err != nil {
		return "", nil, err
	}
	stopped := make(chan struct{})
	go func() {
		// Its TTLs advance only through FastForward.
		ticks := time.Tick(10 * time.Millisecond)
		for last := time.Now(); ; {
			select {
			case now := <-ticks:
				server.FastForward(now.Sub(last))
				last = now
			case <-stopped:
				return
			}
		}
	}()
	return server.Addr(), func() { close(stopped); server.Close() }, nil
}
