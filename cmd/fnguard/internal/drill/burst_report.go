package drill

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fnguard/fnguard/emulator"
	"github.com/fnguard/fnguard/emulator/eventarc"
)

// burstResult holds the measurements of one burstRun.
type burstResult struct {
	users, correct, deadLetters int
	duration                    time.Duration
	isDrained                   bool
	// killedInFlightCount is how many events the killed instance was handling.
	killedInFlightCount int
	seenOpen            bool

	auth        authLog
	orders      statusCounts
	revocations []revocation
	triggers    []emulator.FunctionStatus
	events      map[string]eventarc.Stats
}

// revocation runs from its event's first delivery to Auth's write, which is zero if there was none.
type revocation struct{ delivered, written time.Time }

func (r *burstResult) buildReport(ideal time.Duration) Report {
	var report Report
	report.expectEqual("users with correct claims", r.correct, r.users)
	report.expectEqual("dead letters", r.deadLetters, 0)

	perUser := float64(r.auth.writes) / float64(r.users)
	report.expect("Auth writes attempted per user", fmt.Sprintf("%.3f", perUser), fmt.Sprint("≤ ", maxWritesPerUser), perUser <= maxWritesPerUser)
	report.addMeasurement("Auth writes throttled", "%d", r.auth.throttled)
	report.addMeasurement("Auth requests in all", "%d", r.auth.requests)

	ratio, duration := r.duration.Seconds()/ideal.Seconds(), "unfinished"
	if r.isDrained {
		duration = fmt.Sprintf("%.0f s, %.2f×", r.duration.Seconds(), ratio)
	}
	report.expect(fmt.Sprintf("time, against the ideal %.0f s", ideal.Seconds()), duration, fmt.Sprintf("≤ %v×", maxDurationRatio), r.isDrained && ratio <= maxDurationRatio)

	r.reportRevocations(&report)
	failed, failures := r.orders.countOthers(statusOK)
	placed := r.orders.count(statusOK)
	report.expect("createOrder errors", fmt.Sprintf("%d of %d", failed, failed+placed), "0", failed == 0 && placed > 0)
	report.Notes = failures

	report.expect("events on the killed instance", fmt.Sprint(r.killedInFlightCount), "> 0", r.killedInFlightCount > 0)
	report.expect("status showed the breaker OPEN", fmt.Sprint(r.seenOpen), "true", r.seenOpen)
	for _, trigger := range r.triggers {
		events, maxInFlight := r.events[trigger.Name], int(maxCapacityFraction*float64(trigger.Concurrency*trigger.MaxInstances))
		report.addMeasurement(trigger.Name, "")
		report.addMeasurement("  events + duplicates", "%d + %d", events.Events, events.Duplicates)
		report.addMeasurement("  rejected deliveries *", "%d", events.Rejections)
		report.expectAtMost("  peak instances *", trigger.PeakInstances, trigger.MaxInstances)
		report.expect("  peak in flight *", fmt.Sprint(events.PeakInFlight), fmt.Sprint("< ", maxInFlight), events.PeakInFlight < maxInFlight)
		report.addMeasurement("  delay, median and longest *", "%.0f s, %.0f s", events.MedianDelay.Seconds(), events.MaxDelay.Seconds())
	}
	return report
}

// reportRevocations excludes those that overlapped the outage or the open breaker after it.
func (r *burstResult) reportRevocations(report *Report) {
	var slowest time.Duration
	timedCount, isLost, recovered := 0, false, r.auth.findRecoveryTime()
	for _, rev := range r.revocations {
		writtenBefore := !rev.written.IsZero() && rev.written.Before(r.auth.outageStart)
		hadTime := rev.delivered.Add(maxRevocationDelay).Before(r.auth.outageStart)
		if writtenBefore || hadTime || rev.delivered.After(recovered) {
			timedCount++
			slowest, isLost = max(slowest, rev.written.Sub(rev.delivered)), isLost || rev.written.IsZero()
		}
	}
	actual := fmt.Sprintf("%.1f s, of %d", slowest.Seconds(), timedCount)
	if isLost || timedCount == 0 {
		actual = "not written"
	}
	report.expect("another tenant's slowest revocation", actual, fmt.Sprintf("≤ %.0f s", maxRevocationDelay.Seconds()),
		timedCount > 0 && !isLost && slowest <= maxRevocationDelay)
}

// findRecoveryTime returns when every instance had observed that the breaker had closed: a second
// after the second write since the outage.
func (l authLog) findRecoveryTime() time.Time {
	since := slices.DeleteFunc(slices.SortedFunc(maps.Values(l.writtenAt), time.Time.Compare), l.outageEnd.After)
	if len(since) < 2 {
		return l.outageEnd
	}
	return since[1].Add(time.Second)
}
