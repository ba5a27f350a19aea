package drill

import (
	"context"
	"fmt"
	"time"
)

// The expectations and bounds of the event burst.
const (
	maxWritesPerUser    = 1.1
	maxDurationRatio    = 1.25
	maxCapacityFraction = 0.8
	maxRevocationDelay  = 5 * time.Second
	productionQuota     = 10 // account updates a second
	maxBurstDocuments   = 100_000
)

// BurstOptions configure RunTriggerBurst.
type BurstOptions struct {
	// Users are created in users, and Memberships changed in customerUsers.
	Users, Memberships int
	// Quota is how many writes a second Auth accepts.
	Quota int
	// Clock is how many times faster than production Eventarc's delays run.
	Clock float64
	// Outage is how long Auth is down, in real time.
	Outage time.Duration
	// Compare repeats the burst with the breaker and pacing off.
	Compare bool
}

func (o BurstOptions) validate() error {
	switch {
	case o.Users < 50 || o.Users > maxBurstDocuments:
		return fmt.Errorf("users is %d; expected 50 to %d", o.Users, maxBurstDocuments)
	case o.Memberships < 100 || o.Memberships > maxBurstDocuments:
		return fmt.Errorf("memberships is %d; expected 100 to %d", o.Memberships, maxBurstDocuments)
	case o.Quota < 1 || o.Quota > 1000:
		return fmt.Errorf("quota is %d; expected 1 to 1000 writes a second", o.Quota)
	case !(o.Clock >= 1):
		return fmt.Errorf("clock is %v; expected at least 1", o.Clock)
	case o.Outage < 3*time.Second:
		return fmt.Errorf("outage is %v; expected at least 3s, so that the breaker has time to open", o.Outage)
	}
	return nil
}

// computeQuotaDuration returns the minimum time for n writes under the quota.
func (o BurstOptions) computeQuotaDuration(n int) time.Duration {
	return time.Duration(n) * time.Second / time.Duration(o.Quota)
}

// RunTriggerBurst changes thousands of users' permissions at once, with a write quota on
// Auth. Events are duplicated and reordered, an instance is killed, and Auth has an
// outage. It expects correct claims for every user at close to the quota's rate, with
// other functions and tenants unaffected.
func RunTriggerBurst(ctx context.Context, setup Setup, opts BurstOptions) (Report, error) {
	if err := opts.validate(); err != nil {
		return Report{}, err
	}
	users := newBurstUsers(opts.Users, opts.Memberships)
	ideal := opts.computeQuotaDuration(len(users)) + opts.Outage

	setup.logProgress("The burst changes %d users; the quota and the outage allow that in %.0f s", len(users), ideal.Seconds())
	protected := burstRun{Setup: setup, BurstOptions: opts, users: users, protected: true, timeout: 2*ideal + time.Minute}
	result, err := protected.run(ctx)
	if err != nil {
		return Report{}, err
	}
	report := result.buildReport(ideal)
	report.Title = fmt.Sprintf("%d users created and %d customerUsers changed: %d users' claims, an instance killed, Auth down for %v",
		opts.Users, opts.Memberships, len(users), opts.Outage)
	report.Notes = append(report.Notes,
		fmt.Sprintf("Scale: Auth accepts %d writes a second (%g× production's %d), and Eventarc's delays run %g× faster.",
			opts.Quota, float64(opts.Quota)/productionQuota, productionQuota, opts.Clock),
		"Times are real. The outage, the breaker's 10 s and the functions' waits are not scaled.",
		"A proxy emulates Firestore's index on customerUsers.uid, which the emulator lacks.",
		"Eventarc and Cloud Run are models, so the rows marked * are modelled figures.")
	if !opts.Compare {
		return report, nil
	}

	setup.logProgress("The same burst with the breaker and pacing off, for the same %.0f s", result.duration.Seconds())
	unprotected := burstRun{Setup: setup, BurstOptions: opts, users: users, timeout: result.duration}
	if result, err = unprotected.run(ctx); err != nil {
		return Report{}, err
	}
	report.setComparison("unprotected", result.buildReport(ideal))
	report.Notes = append(report.Notes, "The unprotected burst, with the breaker and pacing off, is stopped at the time the protected one took.")
	return report, nil
}
