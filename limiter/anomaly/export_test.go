package anomaly

import "time"

// SetRedisTimeout replaces redisTimeout. It does nothing for a Guard without Redis.
func (g *Guard) SetRedisTimeout(timeout time.Duration) {
	if store, ok := g.scoreStore.(*fallbackScoreStore); ok {
		store.timeout = timeout
	}
}
