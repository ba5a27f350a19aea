// Package semaphore limits the concurrent requests of each key on one instance.
package semaphore

import (
	"math"
	"sync"
)

// Unlimited disables a limit.
const Unlimited = math.MaxInt

// Keyed is a non-blocking counting semaphore with a limit for each key and a
// limit on the total. It stores only the keys that hold a permit, and is safe
// for concurrent use.
type Keyed struct {
	maxPerKey, maxTotal int

	mu         sync.Mutex
	keyCounts  map[string]int
	totalCount int
}

// NewKeyed returns a semaphore with all of its permits free.
func NewKeyed(maxPerKey, maxTotal int) *Keyed {
	return &Keyed{maxPerKey: maxPerKey, maxTotal: maxTotal, keyCounts: map[string]int{}}
}

// TryAcquire takes a permit for key, or returns false if either limit is reached.
func (s *Keyed) TryAcquire(key string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.totalCount >= s.maxTotal || s.keyCounts[key] >= s.maxPerKey {
		return false
	}
	s.totalCount++
	s.keyCounts[key]++
	return true
}

// Release returns a permit that TryAcquire took for key.
func (s *Keyed) Release(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.totalCount--
	if s.keyCounts[key]--; s.keyCounts[key] == 0 {
		delete(s.keyCounts, key)
	}
}
