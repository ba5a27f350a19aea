package driver_test

import (
	"fmt"
	"time"

	"github.com/fnguard/fnguard/limiter/driver"
)

// Apply is pure: the time and the records are its arguments. Package storetest
// shows a whole store.
func ExampleApply() {
	second := driver.Span(time.Second)
	onePerMinute := driver.Rule{ID: driver.NewID(driver.Sliding, 60*second, ""), Limit: 1}
	take := &driver.Request{Op: driver.Take, Amount: 1, Keys: []string{"key"}, Checks: []driver.Check{{Rule: onePerMinute}}}
	records := []*driver.Record{{}}

	for _, now := range []driver.Micros{0, 45 * second, 60 * second} {
		result := driver.Apply(now, take, records)
		fmt.Println(result.Allowed, result.Usage[0].Wait.Duration())
	}
	// Output:
	// true 0s
	// false 15s
	// true 0s
}
