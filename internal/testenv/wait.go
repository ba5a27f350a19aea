package testenv

import (
	"testing"
	"time"
)

const (
	waitTimeout  = time.Minute
	pollInterval = 5 * time.Millisecond
)

// WaitUntil polls condition until it is true, and fails the test after
// waitTimeout. It is for real processes and sockets; for goroutines, use testing/synctest.
func WaitUntil(t testing.TB, description string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(waitTimeout); !condition(); time.Sleep(pollInterval) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out after %v waiting until %s", waitTimeout, description)
		}
	}
}
