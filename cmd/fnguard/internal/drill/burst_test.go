package drill

import (
	"strings"
	"sync"
	"testing"
	"time"
)

func TestTriggerBurst(t *testing.T) {
	t.Parallel()
	setup := newTestSetup(t)
	// The breaker's 10 s do not scale, so the burst must be long enough to include them.
	opts := BurstOptions{Users: 200, Memberships: 400, Quota: 15, Clock: 20, Outage: 9 * time.Second}

	// Both runs mostly wait, so they share this test's slot of -parallel.
	var subtests sync.WaitGroup
	defer subtests.Wait()
	runConcurrently := func(name string, test func(*testing.T)) { subtests.Go(func() { t.Run(name, test) }) }

	runConcurrently("protected", func(t *testing.T) {
		report, err := RunTriggerBurst(t.Context(), setup, opts)
		assertPassed(t, report, err)
	})
	runConcurrently("an unprotected burst fails the expectations", func(t *testing.T) {
		unprotected := burstRun{Setup: setup, BurstOptions: opts, users: newBurstUsers(50, 100), timeout: 30 * time.Second}
		result, err := unprotected.run(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		report := result.buildReport(time.Minute)
		for _, measure := range []string{"Auth writes attempted per user", "status showed the breaker OPEN"} {
			if err := report.Err(); err == nil || !strings.Contains(err.Error(), measure) {
				t.Errorf("%q did not fail:\n%s", measure, report)
			}
		}
	})
}

func TestBurstChangesTheRequestedDocumentCount(t *testing.T) {
	changed := map[string]int{}
	for _, user := range newBurstUsers(5000, 10_000) {
		for _, w := range user.changes {
			collection, _, _ := strings.Cut(w.path, "/")
			changed[collection]++
		}
	}
	if changed["users"] != 5000 || changed["customerUsers"] != 10_000+revocationCount {
		t.Fatalf("changed documents = %v, expected 5000 users and %d customerUsers", changed, 10_000+revocationCount)
	}
}
