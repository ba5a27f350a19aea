// Package drill implements `fnguard drill`: load and fault-injection scenarios that run
// the reference app on a new emulator and compare measurements with expectations.
//
// A scenario returns an error if it could not run, and a Report otherwise. Report.Err
// lists the failed expectations.
package drill

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/sync/errgroup"

	"github.com/fnguard/fnguard/emulator"
)

// One machine's processes and sockets bound the size of a scenario.
const (
	maxInstances = 1000
	maxCalls     = 10_000
)

// Setup holds the configuration common to all scenarios.
type Setup struct {
	// Dir holds the functions package, unless Executable is built from it already.
	Dir, Executable string
	// Firestore and Auth are the addresses of running emulators, in which a scenario uses a
	// unique project. If one is empty, the scenario starts its own.
	Firestore, Auth string
	// Progress receives a line for each stage, and ProgressBars a terminal progress bar for
	// the long ones. Either may be nil.
	Progress, ProgressBars io.Writer
}

// startEmulator completes cfg from the setup and starts it.
func (s Setup) startEmulator(ctx context.Context, cfg emulator.Config) (*emulator.Fleet, error) {
	cfg.Dir, cfg.Executable = s.Dir, s.Executable
	cfg.Firestore.Addr = cmp.Or(cfg.Firestore.Addr, s.Firestore)
	cfg.Auth.Addr = cmp.Or(cfg.Auth.Addr, s.Auth)
	cfg.Project = cmp.Or(cfg.Project, "demo-drill-"+newRandomID())
	s.logProgress("Starting the emulator")
	return emulator.Start(ctx, cfg)
}

// logProgress reports a stage.
func (s Setup) logProgress(format string, args ...any) {
	if s.Progress != nil {
		fmt.Fprintf(s.Progress, format+"\n", args...)
	}
}

// newProgressBar returns a bar of total steps that is cleared on completion.
func (s Setup) newProgressBar(label string, total int) *progressbar.ProgressBar {
	return progressbar.NewOptions(total,
		progressbar.OptionSetWriter(cmp.Or(s.ProgressBars, io.Discard)),
		progressbar.OptionSetDescription(label),
		progressbar.OptionShowCount(),
		progressbar.OptionSetPredictTime(false),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionClearOnFinish(),
	)
}

// runParallel calls do for each index below count, at most parallelism at a time, with a
// progress bar. It stops at the first error.
func (s Setup) runParallel(ctx context.Context, label string, count, parallelism int, do func(ctx context.Context, i int) error) error {
	bar := s.newProgressBar(label, count)
	defer bar.Close()
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallelism)
	for i := 0; i < count && groupCtx.Err() == nil; i++ {
		group.Go(func() error {
			err := do(groupCtx, i)
			_ = bar.Add(1)
			return err
		})
	}
	err := group.Wait()
	return cmp.Or(context.Cause(ctx), err)
}

// newRandomID returns a short random identifier.
func newRandomID() string { return strings.ToLower(rand.Text()[:10]) }
