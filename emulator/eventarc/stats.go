package eventarc

import (
	"slices"
	"time"
)

// Stats are the statistics of one trigger's subscription. Times are real, whatever the Speed.
type Stats struct {
	// Events counts published events, and Duplicates their extra copies.
	Events     int `json:"events"`
	Duplicates int `json:"duplicates"`
	// Deliveries counts attempts, and Rejections those that were not acknowledged.
	Deliveries int `json:"deliveries"`
	Rejections int `json:"rejections"`
	// Pending counts the copies that are not acknowledged yet.
	Pending int `json:"pending"`
	// Discarded counts the copies that outlived the retention.
	Discarded    int `json:"discarded"`
	InFlight     int `json:"inFlight"`
	PeakInFlight int `json:"peakInFlight"`
	// The delay runs from an event's occurrence to its acknowledgement. The median and the
	// 95th percentile are of the latest 50,000 events.
	MedianDelay time.Duration `json:"medianDelayNanos"`
	P95Delay    time.Duration `json:"p95DelayNanos"`
	MaxDelay    time.Duration `json:"maxDelayNanos"`
}

// Stats returns the statistics of each trigger, by name. Replays are not counted.
func (b *Broker) Stats() map[string]Stats {
	b.mu.Lock()
	defer b.mu.Unlock()
	all := map[string]Stats{}
	for _, s := range b.subscriptions {
		if s.isReplay {
			continue
		}
		stats := s.stats
		if sorted := slices.Sorted(slices.Values(s.delays.latest)); len(sorted) > 0 {
			stats.MedianDelay, stats.P95Delay, stats.MaxDelay = sorted[len(sorted)/2], sorted[len(sorted)*95/100], s.delays.longest
		}
		all[s.function] = stats
	}
	return all
}

const maxDelaySamples = 50_000

type delaySamples struct {
	latest  []time.Duration
	longest time.Duration
}

func (d *delaySamples) add(delay time.Duration) {
	d.longest = max(d.longest, delay)
	d.latest = append(d.latest, delay)
	d.latest = d.latest[max(len(d.latest)-maxDelaySamples, 0):]
}
