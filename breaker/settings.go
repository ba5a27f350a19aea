package breaker

import (
	"cmp"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/sony/gobreaker/v2"
)

// Settings configure one breaker. Zero values mean the defaults.
type Settings struct {
	// Failures is how many consecutive failures, on one instance, open the breaker. Default 5.
	Failures int
	// FailureRate, if set, opens it too when failures are frequent but not consecutive.
	FailureRate FailureRate
	// OpenFor is how long it stays open before the first probe. Default 10 s.
	OpenFor time.Duration
	// Successes is how many probes must succeed to close it. Default 2.
	Successes int
	// ProbeLease is how long a probe may take before another caller may probe. Default 10 s.
	ProbeLease time.Duration
	// Retry says how [Breaker.Do] repeats a failed call.
	Retry Retry
}

// FailureRate opens a breaker on the fraction of an instance's recent calls that failed.
type FailureRate struct {
	// Threshold is that fraction, above 0 and at most 1. Zero turns the rule off.
	Threshold float64
	// Window is how far back calls count, for Failures too. Default 1 minute.
	Window time.Duration
	// MinCalls is how many calls the window must contain for Threshold to apply. Default 20.
	MinCalls int
}

func (s Settings) withDefaults() Settings {
	s.Failures = cmp.Or(s.Failures, 5)
	s.OpenFor = cmp.Or(s.OpenFor, 10*time.Second)
	s.Successes = cmp.Or(s.Successes, 2)
	s.ProbeLease = cmp.Or(s.ProbeLease, 10*time.Second)
	s.FailureRate.Window = cmp.Or(s.FailureRate.Window, time.Minute)
	s.FailureRate.MinCalls = cmp.Or(s.FailureRate.MinCalls, 20)
	return s
}

func (s Settings) validate() error {
	rate := s.FailureRate
	switch {
	case min(s.Failures, s.Successes, rate.MinCalls) < 0:
		return fmt.Errorf("the counts Failures (%d), Successes (%d) and FailureRate.MinCalls (%d) must not be negative",
			s.Failures, s.Successes, rate.MinCalls)
	case min(s.OpenFor, s.ProbeLease, rate.Window) < 0:
		return fmt.Errorf("the durations OpenFor (%v), ProbeLease (%v) and FailureRate.Window (%v) must not be negative",
			s.OpenFor, s.ProbeLease, rate.Window)
	case !(rate.Threshold >= 0 && rate.Threshold <= 1):
		return fmt.Errorf("FailureRate.Threshold is %v; expected a value between 0 and 1", rate.Threshold)
	}
	return nil
}

// counter counts one instance's calls during one closed period. The open and
// half-open periods belong to the shared record.
type counter struct {
	*gobreaker.TwoStepCircuitBreaker[struct{}]
	// tripFailureCount is the number of failures that tripped it, or zero.
	tripFailureCount atomic.Int64
}

func newCounter(s Settings) *counter {
	const bucketCount = 10

	c := new(counter)
	counterSettings := gobreaker.Settings{
		IsExcluded: func(err error) bool { return errors.Is(err, errNotCounted) },
		ReadyToTrip: func(counts gobreaker.Counts) bool {
			switch {
			case int(counts.ConsecutiveFailures) >= s.Failures:
				c.tripFailureCount.Store(int64(counts.ConsecutiveFailures))
			case s.FailureRate.isReached(counts):
				c.tripFailureCount.Store(int64(counts.TotalFailures))
			}
			return c.tripFailureCount.Load() > 0
		},
	}
	if s.FailureRate.Threshold > 0 {
		counterSettings.Interval = s.FailureRate.Window
		counterSettings.BucketPeriod = s.FailureRate.Window / bucketCount
	}
	c.TwoStepCircuitBreaker = gobreaker.NewTwoStepCircuitBreaker[struct{}](counterSettings)
	return c
}

func (r FailureRate) isReached(counts gobreaker.Counts) bool {
	calls := int(counts.TotalFailures) + int(counts.TotalSuccesses)
	return r.Threshold > 0 && calls >= r.MinCalls && float64(counts.TotalFailures)/float64(calls) >= r.Threshold
}
