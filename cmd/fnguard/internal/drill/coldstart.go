package drill

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/fnguard/fnguard/emulator"
	"github.com/fnguard/fnguard/internal/tooling/process"
)

// Store selects the limiter's store in a scenario.
type Store string

// The stores.
const (
	// Redis is a healthy Redis, with Firestore as the durable store.
	Redis Store = "redis"
	// Firestore is Firestore without Redis, by USE_REDIS=false.
	Firestore Store = "firestore"
	// RedisDown configures a Redis address on which nothing listens.
	RedisDown Store = "redis-down"
)

// rpcBudget bounds the limiter's Firestore RPCs on up to rpcBudgetInstances instances,
// which is how many a burst of 1,000 calls fills at the default concurrency.
const (
	rpcBudget          = 99
	rpcBudgetInstances = 13
)

// regions are assigned to the instances round-robin, each with its time zone.
var regions = [][]string{
	{"FUNCTION_REGION=europe-west3", "TZ=Europe/Berlin"},
	{"FUNCTION_REGION=us-central1", "TZ=America/Chicago"},
	{"FUNCTION_REGION=asia-northeast1", "TZ=Asia/Tokyo"},
}

// ColdStartOptions configure RunColdStart.
type ColdStartOptions struct {
	// Function is the callable under test. The default is createOrder, or ping if Google's
	// emulators are not installed.
	Function         string
	Calls, Instances int
	Store            Store

	// Data, Limit and Admin describe a user-defined callable: its JSON input, the expected
	// number of admitted calls, and whether it requires an admin.
	Data  string
	Limit int
	Admin bool
}

// RunColdStart spreads one caller's parallel calls over cold instances in three regions. A
// per-instance counter would admit them all; the expectation is that exactly the limit is
// admitted.
func RunColdStart(ctx context.Context, setup Setup, opts ColdStartOptions) (Report, error) {
	if err := opts.validate(); err != nil {
		return Report{}, err
	}
	var mu sync.Mutex
	servingInstances := map[emulator.InstanceID]bool{}
	logs := new(logCollector)
	emu, err := setup.startEmulator(ctx, emulator.Config{
		OnLog:        logs.collectLine,
		AllowMissing: true,
		Redis:        emulator.Service{Off: opts.Store == RedisDown},
		Auth:         emulator.Service{Off: opts.Function == ping.function},
		InstanceEnv:  func(id emulator.InstanceID) []string { return regions[id.Number%len(regions)] },
		Tune: func(fn *emulator.Function) {
			fn.MaxInstances, fn.Concurrency = opts.Instances, (opts.Calls+opts.Instances-1)/opts.Instances
		},
		OnRequest: func(r emulator.Request) {
			mu.Lock()
			defer mu.Unlock()
			if r.Err == nil {
				servingInstances[r.Instance] = true
			}
		},
	})
	if err != nil {
		return Report{}, err
	}
	counter := startRPCCounter(emu.Backends().Firestore.Addr)
	defer counter.close()
	defer emu.Close()

	t, notes, err := opts.selectTarget(emu.Backends())
	if err != nil {
		return Report{}, err
	}
	env, store, err := opts.Store.buildEnv(emu.Backends(), counter)
	if err != nil {
		return Report{}, err
	}
	emu.SetEnv(env...)
	results, duration, err := opts.sendBurst(ctx, setup, emu, t)
	if err != nil {
		return Report{}, err
	}

	admitted := min(t.limit, opts.Calls)
	// Whether a user's own callable has an exact rule shows only in its result.
	if isCustomExact := t.isCustom && results.count(statusOK) == admitted; opts.Store == RedisDown && !isCustomExact {
		admitted = min(t.limit-t.getRedisShare(), opts.Calls)
	}
	failed, failures := results.countOthers(statusOK, statusExhausted)
	report := Report{
		Title: fmt.Sprintf("%d parallel %s calls over %d cold instances, counted in %s", opts.Calls, t.function, opts.Instances, store),
		Notes: append(logs.appendLastError(failures), notes...),
	}
	report.expectEqual("admitted", results.count(statusOK), admitted)
	report.expectEqual(statusExhausted, results.count(statusExhausted), opts.Calls-admitted)
	report.expectEqual("other errors", failed, 0)
	if t.countEffects != nil {
		effects, err := t.countEffects(ctx, emu)
		if err != nil {
			return Report{}, fmt.Errorf("count the %s: %w", t.effects, err)
		}
		report.expectEqual(t.effects, effects, admitted)
	}
	mu.Lock()
	report.expectEqual("instances that responded", len(servingInstances), opts.Instances)
	mu.Unlock()
	report.addMeasurement("regions", "%d", min(len(regions), opts.Instances))
	if fallbackCount, _ := logs.countFallbacks(); opts.Store != Firestore {
		report.addMeasurement("instances that failed over", "%d", fallbackCount)
	}
	if rpcs := int(counter.count.Load()); opts.Store == Firestore && opts.Instances <= rpcBudgetInstances && t.limit <= createOrder.limit {
		report.expectAtMost("limiter RPCs to Firestore", rpcs, rpcBudget)
	} else if emu.Backends().Firestore.Addr != "" {
		report.addMeasurement("limiter RPCs to Firestore", "%d", rpcs)
	}
	report.addMeasurement("burst duration", "%.1f s", duration.Seconds())
	return report, nil
}

func (o ColdStartOptions) validate() error {
	switch {
	case o.Instances < 1 || o.Instances > maxInstances:
		return fmt.Errorf("instances is %d; expected 1 to %d", o.Instances, maxInstances)
	case o.Calls < o.Instances || o.Calls > maxCalls:
		return fmt.Errorf("calls is %d; expected %d (one for each instance) to %d", o.Calls, o.Instances, maxCalls)
	case !slices.Contains([]Store{Redis, Firestore, RedisDown}, o.Store):
		return fmt.Errorf("store is %q; expected %s, %s or %s", o.Store, Redis, Firestore, RedisDown)
	case o.Data != "" && !json.Valid([]byte(o.Data)):
		return fmt.Errorf("data is not JSON: %s", o.Data)
	case o.Limit < 0:
		return fmt.Errorf("limit is %d; expected a positive number", o.Limit)
	}
	return nil
}

// selectTarget chooses the callable that the installed emulators support, and returns a
// note for each missing tool.
func (o ColdStartOptions) selectTarget(b emulator.Backends) (target, []string, error) {
	var notes []string
	for _, missing := range []error{b.Redis.Missing, b.Firestore.Missing, b.Auth.Missing} {
		if missing != nil {
			notes = append(notes, missing.Error())
		}
	}
	missing := errors.Join(b.Firestore.Missing, b.Auth.Missing)
	known := []target{createOrder, createAuthUser, ping}
	t := target{function: o.Function, isCustom: true, limit: createOrder.limit, needsSignIn: true, data: ping.data}
	switch i := slices.IndexFunc(known, func(t target) bool { return t.function == o.Function }); {
	case i >= 0:
		t = known[i]
	case o.Function == "" && missing == nil:
		t = createOrder
	case o.Function == "":
		t = ping
	}
	if t.needsSignIn && missing != nil {
		return t, nil, fmt.Errorf("%s needs Google's emulators:\n%w", t.function, missing)
	}
	t.limit, t.admin = cmp.Or(o.Limit, t.limit), o.Admin || t.admin
	if o.Data != "" {
		t.data, t.countEffects = func() string { return o.Data }, nil
	}
	return t, notes, nil
}

// buildEnv returns the environment variables that select the store, and its description.
func (s Store) buildEnv(b emulator.Backends, counter *rpcCounter) (env []string, description string, err error) {
	if b.Firestore.Addr != "" {
		env = []string{"FIRESTORE_EMULATOR_HOST=" + counter.addr()}
	} else if s != Redis {
		return nil, "", b.Firestore.Missing
	}
	switch {
	case s == Firestore:
		return append(env, "USE_REDIS=false"), "Firestore only", nil
	case s == RedisDown:
		closedAddr, err := process.FreeAddr()
		return append(env, "REDIS_HOST="+closedAddr), "Firestore, with Redis down", err
	case b.Redis.Missing != nil:
		return env, "embedded Redis", nil
	default:
		return env, "Redis", nil
	}
}

// sendBurst starts every instance and then makes all calls at once. Instances started on
// demand would exhaust the limit sequentially, without a race.
func (o ColdStartOptions) sendBurst(ctx context.Context, setup Setup, emu *emulator.Fleet, t target) (*statusCounts, time.Duration, error) {
	if err := warmFirestore(ctx, emu); err != nil {
		return nil, 0, err
	}
	setup.logProgress("Starting %d instances of %s", o.Instances, t.function)
	if err := emu.Boot(ctx, t.function, o.Instances); err != nil {
		return nil, 0, err
	}
	var client caller
	if t.needsSignIn {
		var err error
		if client, err = signIn(ctx, emu, t.admin); err != nil {
			return nil, 0, err
		}
	}
	setup.logProgress("Making %d calls at once", o.Calls)
	results, startTime := new(statusCounts), time.Now()
	err := setup.runParallel(ctx, "responses", o.Calls, o.Calls, func(ctx context.Context, _ int) error {
		results.add(client.call(ctx, emu.URL(t.function), t.data()))
		return nil
	})
	return results, time.Since(startTime), err
}
