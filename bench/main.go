// Bench times fnguard against its peers, interleaved in one run.
//
//	go run . [flags] [suite ...]
//
// With no suite named, it runs them all. Run it on an idle machine.
package main

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"runtime"
	"runtime/pprof"
	"slices"
	"time"

	"github.com/fnguard/fnguard/bench/harness"
)

// suites maps a suite's name to its function. Each file's init registers its own.
var suites = map[string]func(context.Context, *harness.Bench) error{}

func main() {
	var b harness.Bench
	flag.IntVar(&b.Rounds, "rounds", 7, "rounds for each candidate")
	flag.DurationVar(&b.RoundDuration, "round", 300*time.Millisecond, "the duration of a round")
	profilePath := flag.String("cpuprofile", "", "write a CPU profile to this `file`")
	flag.Parse()
	if err := runSuites(&b, flag.Args(), *profilePath); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func runSuites(b *harness.Bench, names []string, profilePath string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if profilePath != "" {
		file, err := os.Create(profilePath)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}

	allNames := slices.Sorted(maps.Keys(suites))
	if len(names) == 0 {
		names = allNames
	}
	fmt.Printf("%s, %d cores; medians of %d interleaved rounds of %v\n", runtime.Version(), runtime.NumCPU(), b.Rounds, b.RoundDuration)
	for _, name := range names {
		suite, ok := suites[name]
		if !ok {
			return fmt.Errorf("unknown suite %q; expected one of %q", name, allNames)
		}
		fmt.Printf("\n== %s\n", name)
		if err := suite(ctx, b); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
