package drill

import (
	"context"
	"fmt"

	"github.com/fnguard/fnguard/emulator"
)

const maxOutageKeys = 100

// RedisOutageOptions configure RunRedisOutage.
type RedisOutageOptions struct {
	// Faults are among [ListFaults]. The default is all.
	Faults []string
	// Instances of each function serve before a fault, and as many cold ones join after it.
	Instances int
	// Keys is the number of ping clients, each with a different usage at injection.
	Keys int
}

// RunRedisOutage injects each fault into a real Redis while clients exhaust their limits:
// ping's default rule of 30 and createAuthUser's exact rule of 10. The expectations are
// the bounds in docs/outages.md.
func RunRedisOutage(ctx context.Context, setup Setup, opts RedisOutageOptions) (Report, error) {
	selected, err := selectFaults(opts.Faults)
	switch {
	case err != nil:
		return Report{}, err
	case opts.Instances < 2 || opts.Instances > maxInstances/4:
		return Report{}, fmt.Errorf("instances is %d; expected 2 to %d", opts.Instances, maxInstances/4)
	case opts.Keys < 1 || opts.Keys > maxOutageKeys:
		return Report{}, fmt.Errorf("keys is %d; expected 1 to %d", opts.Keys, maxOutageKeys)
	}
	// This emulator only provides the build and Google's emulators to the runs.
	shared, err := setup.startEmulator(ctx, emulator.Config{Redis: emulator.Service{Off: true}})
	if err != nil {
		return Report{}, err
	}
	defer shared.Close()
	runSetup := Setup{Executable: shared.Executable(), Firestore: shared.Backends().Firestore.Addr, Auth: shared.Backends().Auth.Addr, ProgressBars: setup.ProgressBars}

	report := Report{
		Title: fmt.Sprintf("Faults under load: %d clients with a limit of %d, on %d warm and %[3]d cold instances", opts.Keys, ping.limit, opts.Instances),
		Notes: []string{"Over limit and under limit are the worst client's. Exhausted counts the admissions of a client that had no quota left."},
	}
	for i, f := range selected {
		setup.logProgress("Fault %d of %d: %s", i+1, len(selected), f.name)
		run, err := (&outageRun{setup: runSetup, opts: opts, fault: f}).run(ctx)
		if err != nil {
			return Report{}, fmt.Errorf("%s: %w", f.name, err)
		}
		report.addCase(f.name, run)
	}
	return report, nil
}
