package failover_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/fnguard/fnguard/limiter"
	"github.com/fnguard/fnguard/limiter/firestorestore"
)

// TestCostTable compares the counts in docs/costs.md with the RPCs that are sent.
func TestCostTable(t *testing.T) {
	f := newFixture(t)
	f.ageRedis()
	page, err := os.ReadFile("../../docs/costs.md")
	f.requireNoError(err)
	for _, row := range []struct {
		name                    string
		rule                    limiter.Rule
		earlierCalls, callCount int
	}{
		{"6 calls, within Redis's share", thirty, 0, 6},
		{"30 calls, which exhaust the key", thirty, 0, 30},
		{"10 calls under an exact rule", thirty.Exact(), 0, 10},
		{"1,000 rejected calls within a second", thirty, 30, 1000},
	} {
		line := "| " + row.name + " |"
		for i, on := range []instances{{limiter.New(firestorestore.New(f.firestore), limiter.WithClock(f.clock.Now))}, f.newInstances(1)} {
			key := fmt.Sprint(row.name, i)
			f.callSequentially(on, row.earlierCalls, key, row.rule)
			reads, writes := f.readCount.Load(), f.writeCount.Load()
			f.callSequentially(on, row.callCount, key, row.rule)
			line += fmt.Sprintf(" %d | %d |", f.readCount.Load()-reads, f.writeCount.Load()-writes)
		}
		if !strings.Contains(string(page), line) {
			t.Errorf("docs/costs.md lacks the measured row\n%s", line)
		}
	}
}
