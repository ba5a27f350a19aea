package drill

import (
	"slices"
	"strings"
	"sync"
	"testing"
)

func TestRedisOutage(t *testing.T) {
	setup := newTestSetup(t)
	// Without Firestore, calls mostly wait for deadlines, so those faults run in parallel with the others.
	groups := [][]string{{"firestore-down"}, {"both-down"}}
	groups = append(groups, slices.DeleteFunc(ListFaults(), func(name string) bool { return slices.Contains(slices.Concat(groups...), name) }))
	var running sync.WaitGroup
	for _, names := range groups {
		running.Go(func() {
			t.Run(strings.Join(names, ","), func(t *testing.T) {
				report, err := RunRedisOutage(t.Context(), setup, RedisOutageOptions{Faults: names, Instances: 2, Keys: 4})
				assertPassed(t, report, err)
			})
		})
	}
	running.Wait()
}

func TestRedisOutageListsValidFaults(t *testing.T) {
	_, err := RunRedisOutage(t.Context(), Setup{}, RedisOutageOptions{Faults: []string{"fire"}, Instances: 2, Keys: 1})
	if err == nil || !strings.Contains(err.Error(), "crash-and-return") {
		t.Errorf("RunRedisOutage returned %v, expected the valid fault names", err)
	}
}
