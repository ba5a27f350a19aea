package emulator_test

import (
	"context"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/fnguard/fnguard/emulator"
	"github.com/fnguard/fnguard/internal/testenv"
)

// fillSlots takes every slot of hold: two on each of three instances.
func fillSlots(t *testing.T, emu *emulator.Fleet) (held []*http.Response) {
	t.Helper()
	for i := range 6 {
		held = append(held, openResponse(t, emu.URL("hold")))
		if actual, expected := len(emu.FunctionStatus("hold").Instances), i/2+1; actual != expected {
			t.Fatalf("%d requests run on %d instances, expected %d", i+1, actual, expected)
		}
	}
	return held
}

// enqueueRequest makes a request that has to wait, and returns where its status arrives. It holds its slot until ctx ends.
func enqueueRequest(ctx context.Context, t *testing.T, emu *emulator.Fleet) <-chan int {
	t.Helper()
	queuedCount, status := emu.FunctionStatus("hold").Queued, make(chan int, 1)
	go func() {
		defer close(status)
		req, _ := http.NewRequestWithContext(ctx, http.MethodGet, emu.URL("hold"), nil)
		if resp, err := http.DefaultClient.Do(req); err == nil {
			status <- resp.StatusCode
		}
	}()
	testenv.WaitUntil(t, "the request is queued", func() bool { return emu.FunctionStatus("hold").Queued > queuedCount })
	return status
}

func TestRequestsQueueInOrderAtMaxInstances(t *testing.T) {
	t.Parallel()
	emu := startWithoutBackends(t, emulator.Config{QueueTimeout: time.Hour})
	held := fillSlots(t, emu)

	canceledCtx, cancel := context.WithCancel(t.Context())
	enqueueRequest(canceledCtx, t, emu)
	first, second := enqueueRequest(t.Context(), t, emu), enqueueRequest(t.Context(), t, emu)
	cancel()
	testenv.WaitUntil(t, "the canceled request is dequeued", func() bool { return emu.FunctionStatus("hold").Queued == 2 })

	for i, next := range []<-chan int{first, second} {
		held[i].Body.Close()
		if status := <-next; status != http.StatusOK {
			t.Errorf("queued request %d got %d", i+1, status)
		}
	}
	expected := emulator.Totals{Requests: 9, ColdStarts: 3, PeakInstances: 3, PeakConcurrency: 2}
	if actual := emu.FunctionStatus("hold").Totals; actual != expected {
		t.Errorf("totals = %+v, expected %+v", actual, expected)
	}
}

func TestQueueTimeoutReturns429(t *testing.T) {
	t.Parallel()
	emu := startWithoutBackends(t, emulator.Config{QueueTimeout: 20 * time.Millisecond})
	fillSlots(t, emu)
	if status, _ := getResponse(t, emu.URL("hold")); status != http.StatusTooManyRequests {
		t.Errorf("status = %d, expected 429", status)
	}
	if actual := emu.FunctionStatus("hold"); actual.Rejected != 1 || actual.Queued != 0 || actual.InFlight != 6 {
		t.Errorf("status = %+v, expected 1 rejected, none queued and 6 in flight", actual)
	}
	callEcho(t, emu.URL("echo")) // Other functions have instances of their own.
}

func TestACrashedInstanceIsReplaced(t *testing.T) {
	t.Parallel()
	emu := startWithoutBackends(t, emulator.Config{QueueTimeout: time.Hour})
	held := fillSlots(t, emu)
	waiting := enqueueRequest(t.Context(), t, emu)

	if err := emu.Kill(emulator.InstanceID{Function: "hold", Number: 1}); err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadAll(held[0].Body); err == nil {
		t.Error("a request on the crashed instance ended as if it were complete")
	}
	if status := <-waiting; status != http.StatusOK {
		t.Errorf("the queued request got %d", status)
	}
	if actual := emu.FunctionStatus("hold"); actual.ColdStarts != 4 || actual.PeakInstances != 3 {
		t.Errorf("totals = %+v, expected a fourth start within the cap of 3", actual.Totals)
	}
}

func TestIdleInstancesAreSelectedRoundRobin(t *testing.T) {
	t.Parallel()
	emu := startWithoutBackends(t, emulator.Config{})
	if err := emu.Boot(t.Context(), "hold", 4); err == nil {
		t.Error("Boot went past the instance cap")
	}
	if err := emu.Boot(t.Context(), "echo", 3); err != nil {
		t.Fatal(err)
	}
	for range 3 {
		callEcho(t, emu.URL("echo"))
	}
	instances := emu.FunctionStatus("echo").Instances
	if len(instances) != 3 || instances[0].Requests != 1 || instances[1].Requests != 1 {
		t.Errorf("instances = %+v, expected three with a request each", instances)
	}
}

func TestIdleInstancesStopDownToTheMinimum(t *testing.T) {
	t.Parallel()
	emu := startWithoutBackends(t, emulator.Config{IdleTimeout: time.Millisecond, Tune: func(fn *emulator.Function) { fn.MinInstances = 1 }})
	held := fillSlots(t, emu)
	instances := emu.FunctionStatus("hold").Instances
	for _, resp := range held {
		resp.Body.Close()
	}
	testenv.WaitUntil(t, "one process is left", func() bool {
		running := 0
		for _, in := range instances {
			if isRunning(in.PID) {
				running++
			}
		}
		return running == 1
	})
	openResponse(t, emu.URL("hold"))
	if actual := emu.FunctionStatus("hold").ColdStarts; actual != 3 {
		t.Errorf("%d cold starts, expected the remaining instance to serve", actual)
	}
}
