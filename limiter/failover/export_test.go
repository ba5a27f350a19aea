package failover

import (
	"time"

	"github.com/fnguard/fnguard/limiter/driver"
)

// UseStoppedClock replaces the instance's clock. Background work then runs before
// its call returns, since the test may move the clock at once.
func (s *Store) UseStoppedClock(now func() time.Time) *Store {
	s.now, s.startGoroutine = now, func(f func()) { f() }
	return s
}

// RemoveReserve breaks the protocol: the durable store no longer leaves Redis's share free.
func (s *Store) RemoveReserve() { s.getReserve = func(driver.Rule) int64 { return 0 } }
