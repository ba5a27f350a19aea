// Package harness times candidates in interleaved rounds. Absolute figures drift
// from minute to minute on a shared machine; ratios within a comparison do not.
package harness

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// A Bench runs comparisons and prints their results.
type Bench struct {
	Rounds        int
	RoundDuration time.Duration
}

// A Candidate is one implementation of the operation under comparison.
type Candidate struct {
	Name string
	// Call runs the operation once. n is random, for selecting a key or a payload.
	// An error ends the benchmark. Return one for an incorrect result, too.
	Call func(ctx context.Context, n int) error
	// ServerCPU, if set, reads the CPU time that a server has used so far.
	ServerCPU func() time.Duration
}

// A Result holds a candidate's medians over the rounds.
type Result struct {
	Name      string
	Rate      float64 // calls a second
	Spread    float64 // half the range of the rounds' rates, as a fraction of Rate
	P95       time.Duration
	ServerCPU time.Duration // for each call
	Allocs    float64       // for each call, in this process
}

// Compare runs each candidate with callerCount concurrent callers, for b.Rounds
// interleaved rounds. It prints the results, and returns them in the candidates' order.
func (b *Bench) Compare(ctx context.Context, title string, callerCount int, candidates ...Candidate) ([]Result, error) {
	rounds := make([][]Result, len(candidates))
	for round := -1; round < b.Rounds; round++ { // round -1 warms up
		for i, c := range candidates {
			result, err := b.runRound(ctx, c, callerCount)
			if err != nil {
				return nil, fmt.Errorf("%s: %s: %w", title, c.Name, err)
			}
			if round >= 0 {
				rounds[i] = append(rounds[i], result)
			}
		}
	}

	fmt.Printf("\n%s; callers: %d\n", title, callerCount)
	results := make([]Result, len(candidates))
	for i := range results {
		r := summarizeRounds(rounds[i])
		results[i] = r
		fmt.Printf("  %-38s %10.0f/s ±%2.0f%%  p95 %-9v %6.1f allocs", r.Name, r.Rate, 100*r.Spread, roundDuration(r.P95), r.Allocs)
		if r.ServerCPU > 0 {
			fmt.Printf("  server CPU %v", roundDuration(r.ServerCPU))
		}
		fmt.Println()
	}
	return results, nil
}

// ReportMinimum prints a measurement and whether it reaches minimum.
func ReportMinimum(goal string, actual, minimum float64) {
	printGoal(goal, actual, "≥", minimum, actual >= minimum)
}

// ReportMaximum prints a measurement and whether it stays within maximum.
func ReportMaximum(goal string, actual, maximum float64) {
	printGoal(goal, actual, "≤", maximum, actual <= maximum)
}

func printGoal(goal string, actual float64, relation string, bound float64, met bool) {
	status := "MISSED"
	if met {
		status = "met"
	}
	fmt.Printf("  → %s: %.2f (goal %s %g) %s\n", goal, actual, relation, bound, status)
}

// Median returns the median of values, or the upper one if their count is even.
func Median[T ~int | ~int64 | ~float64](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

// sampleInterval is the number of calls for each latency sample, so that
// reading the clock does not dominate a fast call.
const sampleInterval = 16

func (b *Bench) runRound(ctx context.Context, c Candidate, callerCount int) (Result, error) {
	if c.ServerCPU == nil {
		c.ServerCPU = func() time.Duration { return 0 }
	}
	var (
		mu            sync.Mutex
		callCount     int
		latencies     []time.Duration
		stop          atomic.Bool
		group         errgroup.Group
		before, after runtime.MemStats
	)
	runtime.GC()
	runtime.ReadMemStats(&before)
	cpu, start := c.ServerCPU(), time.Now()
	time.AfterFunc(b.RoundDuration, func() { stop.Store(true) })
	for range callerCount {
		group.Go(func() (err error) {
			var samples []time.Duration
			n := 0
			for ; err == nil && (n == 0 || !stop.Load()); n++ {
				if n%sampleInterval != 0 {
					err = c.Call(ctx, rand.Int())
					continue
				}
				begin := time.Now()
				err = c.Call(ctx, rand.Int())
				samples = append(samples, time.Since(begin))
			}
			mu.Lock()
			defer mu.Unlock()
			callCount, latencies = callCount+n, append(latencies, samples...)
			return err
		})
	}
	err := group.Wait()
	elapsed := time.Since(start)
	runtime.ReadMemStats(&after)
	slices.Sort(latencies)
	return Result{
		Name:      c.Name,
		Rate:      float64(callCount) / elapsed.Seconds(),
		P95:       latencies[len(latencies)*95/100],
		ServerCPU: (c.ServerCPU() - cpu) / time.Duration(callCount),
		Allocs:    float64(after.Mallocs-before.Mallocs) / float64(callCount),
	}, err
}

func summarizeRounds(rounds []Result) Result {
	var rates, allocs []float64
	var p95s, cpus []time.Duration
	for _, r := range rounds {
		rates, allocs, p95s, cpus = append(rates, r.Rate), append(allocs, r.Allocs), append(p95s, r.P95), append(cpus, r.ServerCPU)
	}
	rate := Median(rates)
	return Result{
		Name: rounds[0].Name, Rate: rate, Spread: (slices.Max(rates) - slices.Min(rates)) / 2 / rate,
		P95: Median(p95s), ServerCPU: Median(cpus), Allocs: Median(allocs),
	}
}

// roundDuration rounds d to three significant digits.
func roundDuration(d time.Duration) time.Duration {
	unit := time.Nanosecond
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit)
}
