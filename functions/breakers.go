package functions

import (
	"context"
	"fmt"

	"github.com/fnguard/fnguard"
	"github.com/fnguard/fnguard/breaker"
	"github.com/fnguard/fnguard/callable"
)

func init() {
	fnguard.Callable("getCircuitBreakerStatus", getCircuitBreakerStatus, fnguard.Options{
		Access: fnguard.Admin,
		Limits: []fnguard.Limit{fnguard.ByUser(fnguard.Preset("read"))},
	})
}

// breakerReport has its times in epoch milliseconds.
type breakerReport struct {
	Timestamp       int64           `json:"timestamp"`
	CircuitBreakers []breakerStatus `json:"circuitBreakers"`
}

type breakerStatus struct {
	Name         string        `json:"name"`
	State        breaker.State `json:"state"`
	FailureCount int           `json:"failureCount"`
	SuccessCount int           `json:"successCount"`
	// NextAttempt is 0 if no probe is scheduled.
	NextAttempt int64 `json:"nextAttempt"`
}

func getCircuitBreakerStatus(ctx context.Context, _ callable.Request[struct{}]) (breakerReport, error) {
	breakers, err := fnguard.Breakers(ctx)
	if err != nil {
		return breakerReport{}, err
	}
	list, err := breakers.Status(ctx)
	if err != nil {
		return breakerReport{}, fmt.Errorf("%w (%w)", err, callable.Errorf(callable.Unavailable, "The breakers' state is unavailable."))
	}
	report := breakerReport{Timestamp: fnguard.Now(ctx).UnixMilli()}
	for _, b := range list {
		status := breakerStatus{Name: b.Name, State: b.State, FailureCount: b.Failures, SuccessCount: b.Successes}
		if !b.NextAttempt.IsZero() {
			status.NextAttempt = b.NextAttempt.UnixMilli()
		}
		report.CircuitBreakers = append(report.CircuitBreakers, status)
	}
	return report, nil
}
