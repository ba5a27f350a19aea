package drill

import (
	"slices"
	"strings"
	"testing"

	"github.com/fnguard/fnguard/internal/testenv"
)

func TestColdStart(t *testing.T) {
	for name, opts := range map[string]ColdStartOptions{
		"Redis":          {Calls: 300, Instances: 10, Store: Redis},
		"Firestore only": {Calls: 1000, Instances: 13, Store: Firestore},
		"Redis down":     {Calls: 300, Instances: 10, Store: RedisDown},
		"an exact rule":  {Calls: 300, Instances: 10, Store: Redis, Function: "createAuthUser"},
	} {
		t.Run(name, func(t *testing.T) {
			report, err := RunColdStart(t.Context(), newTestSetup(t), opts)
			assertPassed(t, report, err)
			hasRPCs := slices.ContainsFunc(report.Rows, func(r Row) bool { return strings.Contains(r.Measure, "RPCs") && r.Actual != "0" })
			if !hasRPCs {
				t.Error("the proxy counted no RPC")
			}
		})
	}
}

func TestColdStartDetectsAPerInstanceCounter(t *testing.T) {
	setup := newTestSetup(t)
	setup.Executable = testenv.Build(t, testenv.Root()+"/emulator/testdata/app")
	report, err := RunColdStart(t.Context(), setup, ColdStartOptions{Function: "countInMemory", Data: "0", Calls: 60, Instances: 4, Store: Redis})
	if err != nil {
		t.Fatal(err)
	}
	if err := report.Err(); err == nil || !strings.Contains(err.Error(), "admitted: 60, expected 30") {
		t.Errorf("Err() = %v, expected all 60 calls admitted\n%s", err, report)
	}
}

func TestColdStartRejectsInvalidOptions(t *testing.T) {
	for expectedMessage, opts := range map[string]ColdStartOptions{
		"instances is 0":   {Calls: 10, Store: Redis},
		"calls is 5":       {Calls: 5, Instances: 10, Store: Redis},
		"calls is 1000000": {Calls: 1_000_000, Instances: 10, Store: Redis},
		`store is "disk"`:  {Calls: 10, Instances: 10, Store: "disk"},
		"data is not JSON": {Calls: 10, Instances: 10, Store: Redis, Data: "{sku: 1}"},
	} {
		if _, err := RunColdStart(t.Context(), Setup{}, opts); err == nil || !strings.Contains(err.Error(), expectedMessage) {
			t.Errorf("RunColdStart returned %v, expected an error with %q", err, expectedMessage)
		}
	}
}
