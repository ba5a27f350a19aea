package drill

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/fnguard/fnguard/emulator"
)

const (
	// outageWindow is the window of both rules. A longer run cannot be evaluated.
	outageWindow = time.Minute
	// outageParallelism is the number of calls in flight.
	outageParallelism = 32
	// recoveryTimeout bounds the wait for instances to return to Redis.
	recoveryTimeout = 20 * time.Second
)

// outageRun injects one fault, with its own emulator and Redis.
type outageRun struct {
	setup Setup
	opts  RedisOutageOptions
	fault fault

	stores stores
	emu    *emulator.Fleet
	logs   logCollector

	// clients and admin have used part of their limits at injection, and exhausted all of its limit.
	clients          []*outageClient
	admin, exhausted *outageClient
	// isInjected is set once the fault is active.
	isInjected atomic.Bool
	// unexpected counts the statuses that the fault does not explain.
	unexpected statusCounts
}

// outageClient is a caller with its own limiter key.
type outageClient struct {
	caller
	target

	// admittedAfterFault counts only the calls that began after the fault.
	admitted, admittedAfterFault atomic.Int64
}

func (o *outageRun) run(ctx context.Context) (_ Report, err error) {
	if o.stores, err = startStores(ctx, o.setup.Firestore); err != nil {
		return Report{}, err
	}
	defer o.stores.close()
	o.emu, err = o.setup.startEmulator(ctx, emulator.Config{
		Redis: emulator.Service{Addr: o.stores.redis.Addr},
		Env:   []string{"TRUSTED_PROXY_HOPS=2", "FIRESTORE_EMULATOR_HOST=" + o.stores.firestoreProxy.addr()},
		InstanceEnv: func(id emulator.InstanceID) []string {
			if id.Number%2 == 0 {
				return []string{"REDIS_HOST=" + o.stores.redisProxy.addr()}
			}
			return nil
		},
		Tune:  func(fn *emulator.Function) { fn.MaxInstances = 2 * o.opts.Instances },
		OnLog: o.logs.collectLine,
	})
	if err != nil {
		return Report{}, err
	}
	defer o.emu.Close()
	if err := o.createClients(ctx); err != nil {
		return Report{}, err
	}
	startTime := time.Now()
	if err := o.runLoad(ctx); err != nil {
		return Report{}, err
	}
	if duration := time.Since(startTime); duration > outageWindow {
		return Report{}, fmt.Errorf("the run took %.0f s, longer than the rules' window of %v; lower --keys or reduce the machine's load", duration.Seconds(), outageWindow)
	}
	return o.buildReport(), nil
}

func (o *outageRun) createClients(ctx context.Context) error {
	for i := range o.opts.Keys {
		o.clients = append(o.clients, o.newAnonymousClient(i))
	}
	o.exhausted = o.newAnonymousClient(o.opts.Keys)
	admin, err := signIn(ctx, o.emu, true)
	o.admin = &outageClient{caller: admin, target: createAuthUser}
	return err
}

// newAnonymousClient returns a client of ping with an address in TEST-NET-1.
func (o *outageRun) newAnonymousClient(index int) *outageClient {
	address := netip.AddrFrom4([4]byte{192, 0, 2, byte(index + 1)})
	return &outageClient{address: address.String(), target: ping}
}

// runLoad sends calls before, during and after the fault.
func (o *outageRun) runLoad(ctx context.Context) error {
	if err := o.bootInstances(ctx, o.opts.Instances); err != nil {
		return err
	}
	if err := o.sendCalls(ctx, slices.Repeat([]*outageClient{o.exhausted}, 2*ping.limit), nil); err != nil {
		return err
	}
	// If the fault is repaired, clients keep half of their limits for use during and after it.
	fraction := 1.0
	if o.fault.repair != nil {
		fraction = 0.5
	}
	if err := o.sendCalls(ctx, o.listStaggeredCalls(fraction), func() error {
		defer o.isInjected.Store(true)
		return o.fault.inject(o.stores, ctx)
	}); err != nil {
		return err
	}
	if err := o.bootInstances(ctx, 2*o.opts.Instances); err != nil {
		return err
	}
	if o.fault.repair == nil {
		return o.sendCalls(ctx, o.listExcessCalls(), nil)
	}
	if err := o.sendCalls(ctx, o.listStaggeredCalls(fraction), func() error { return o.fault.repair(o.stores, ctx) }); err != nil {
		return err
	}
	// The first burst runs while instances return to Redis, and the second after they have.
	if err := o.sendCalls(ctx, o.listExcessCalls(), nil); err != nil {
		return err
	}
	o.waitForRecovery(ctx)
	return o.sendCalls(ctx, o.listExcessCalls(), nil)
}

// listExcessCalls returns 1.5 times its limit in calls for every client.
func (o *outageRun) listExcessCalls() (calls []*outageClient) {
	for _, c := range append([]*outageClient{o.admin, o.exhausted}, o.clients...) {
		calls = append(calls, slices.Repeat([]*outageClient{c}, c.limit*3/2)...)
	}
	return calls
}

func (o *outageRun) bootInstances(ctx context.Context, instances int) error {
	if err := o.emu.Boot(ctx, ping.function, instances); err != nil {
		return err
	}
	return o.emu.Boot(ctx, createAuthUser.function, instances)
}

// listStaggeredCalls returns calls that use up to a fraction of each limit, rising
// linearly from the first client to the last.
func (o *outageRun) listStaggeredCalls(fraction float64) []*outageClient {
	calls := slices.Repeat([]*outageClient{o.admin}, int(fraction*float64(o.admin.limit))/2)
	for i, c := range o.clients {
		calls = append(calls, slices.Repeat([]*outageClient{c}, int(fraction*float64(c.limit*(i+1)))/len(o.clients))...)
	}
	return calls
}

// sendCalls makes the calls in random order. It runs event, if set, concurrently with them
// once three quarters have started.
func (o *outageRun) sendCalls(ctx context.Context, calls []*outageClient, event func() error) error {
	rand.Shuffle(len(calls), func(i, j int) { calls[i], calls[j] = calls[j], calls[i] })
	parallelism := outageParallelism
	if event != nil {
		// Low enough that event sees completed, in-flight and pending calls.
		parallelism = min(parallelism, len(calls)/4+1)
	}
	return o.setup.runParallel(ctx, o.fault.name, len(calls), parallelism, func(ctx context.Context, i int) error {
		if event != nil && i == len(calls)*3/4 {
			if err := event(); err != nil {
				return err
			}
		}
		o.call(ctx, calls[i])
		return nil
	})
}

func (o *outageRun) call(ctx context.Context, c *outageClient) {
	afterFault := o.isInjected.Load()
	switch result := c.call(ctx, o.emu.URL(c.function), c.data()); {
	case result.status == statusOK:
		c.admitted.Add(1)
		if afterFault {
			c.admittedAfterFault.Add(1)
		}
	case result.status == statusExhausted, result.status == statusUnavailable && o.fault.disablesFirestore:
	default:
		o.unexpected.add(result)
	}
}

// waitForRecovery calls at a low rate, because an instance retries Redis only during a call.
func (o *outageRun) waitForRecovery(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, recoveryTimeout)
	defer cancel()
	for index := 0; ctx.Err() == nil; index++ {
		if _, currentCount := o.logs.countFallbacks(); currentCount == 0 {
			return
		}
		// A new address each time, because a cached rejection reaches no store.
		address := netip.AddrFrom16([16]byte{0x20, 0x01, 0x0d, 0xb8, 6: byte(index >> 8), 7: byte(index)})
		caller{address: address.String()}.call(ctx, o.emu.URL(ping.function), ping.data())
		time.Sleep(100 * time.Millisecond / time.Duration(o.opts.Instances))
	}
}

func (o *outageRun) buildReport() Report {
	var report Report
	minAdmitted, maxAdmitted, maxAfterFault := ping.limit*2, 0, 0
	for _, c := range o.clients {
		admitted := int(c.admitted.Load())
		minAdmitted, maxAdmitted, maxAfterFault = min(minAdmitted, admitted), max(maxAdmitted, admitted), max(maxAfterFault, int(c.admittedAfterFault.Load()))
	}
	var allowedExcess, allowedAfterFault int
	if o.fault.losesData {
		allowedExcess = ping.getRedisShare()
	}
	if !o.fault.disablesRedis {
		allowedAfterFault = ping.getRedisShare()
	}
	if o.fault.disablesFirestore {
		report.expect("admitted", fmt.Sprintf("%d more", maxAfterFault), fmt.Sprintf("≤ %d", allowedAfterFault), maxAfterFault <= allowedAfterFault)
	} else {
		report.addMeasurement("admitted", "%d to %d", minAdmitted, maxAdmitted)
	}
	report.expectAtMost("over limit", max(0, maxAdmitted-ping.limit), allowedExcess)
	if !o.fault.disablesFirestore {
		report.expectAtMost("under limit", max(0, ping.limit-minAdmitted), ping.getRedisShare())
	}
	report.expectEqual("exhausted", int(o.exhausted.admittedAfterFault.Load()), 0)
	if afterFault := o.admin.admittedAfterFault.Load(); o.fault.disablesFirestore {
		report.expect("exact rule", fmt.Sprintf("%d more", afterFault), "0", afterFault == 0)
	} else {
		report.expectEqual("exact rule", int(o.admin.admitted.Load()), o.admin.limit)
	}
	failed, failures := o.unexpected.countOthers()
	report.expectEqual("errors", failed, 0)
	report.Notes = o.logs.appendLastError(failures)

	const failoverMeasure = "failed over"
	switch totalCount, currentCount := o.logs.countFallbacks(); {
	case o.fault.repair != nil:
		report.expect(failoverMeasure, fmt.Sprintf("%d, %d back", totalCount, totalCount-currentCount), "all", totalCount > 0 && currentCount == 0)
	case o.fault.causesFailover:
		report.expect(failoverMeasure, strconv.Itoa(totalCount), "≥ 1", totalCount > 0)
	default:
		report.addMeasurement(failoverMeasure, "%d", totalCount)
	}
	return report
}
