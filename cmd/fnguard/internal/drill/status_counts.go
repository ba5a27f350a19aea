package drill

import (
	"fmt"
	"maps"
	"slices"
	"sync"
)

// statusCounts counts results by status. It is safe for concurrent use.
type statusCounts struct {
	mu       sync.Mutex
	counts   map[string]int
	examples map[string]callResult
}

func (c *statusCounts) add(result callResult) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts == nil {
		c.counts, c.examples = map[string]int{}, map[string]callResult{}
	}
	c.counts[result.status]++
	c.examples[result.status] = result
}

func (c *statusCounts) count(status string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.counts[status]
}

// countOthers counts the results whose status is not in expected, and describes one of each status.
func (c *statusCounts) countOthers(expected ...string) (total int, notes []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, status := range slices.Sorted(maps.Keys(c.counts)) {
		if !slices.Contains(expected, status) {
			total += c.counts[status]
			notes = append(notes, fmt.Sprintf("%d × %s", c.counts[status], c.examples[status]))
		}
	}
	return total, notes
}
