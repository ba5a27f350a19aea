package storetest_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/fnguard/fnguard/limiter"
	"github.com/fnguard/fnguard/limiter/driver"
	"github.com/fnguard/fnguard/limiter/storetest"
)

// tableStore represents any database that can change a few rows atomically.
type tableStore struct {
	now  func() time.Time
	mu   sync.Mutex
	rows map[string]string
}

func (s *tableStore) Do(_ context.Context, req *driver.Request) (driver.Result, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	records := make([]*driver.Record, len(req.Keys))
	for i, key := range req.Keys {
		records[i] = new(driver.Record)
		if err := records[i].Decode(s.rows[key]); err != nil {
			return driver.Result{}, err
		}
	}
	result := driver.Apply(driver.At(s.now()), req, records)
	for i, key := range req.Keys {
		s.rows[key] = string(records[i].Encode()) // it may be deleted at records[i].Expires()
	}
	result.Store = "table"
	return result, nil
}

func TestTableStore(t *testing.T) {
	clock := storetest.NewClock()
	store := &tableStore{now: clock.Now, rows: map[string]string{}}
	storetest.Run(t, clock, 10, func() limiter.Store { return store })
}

// A store of your own is a transaction around driver.Apply. Test it as TestTableStore does.
func Example() {
	l := limiter.New(&tableStore{now: time.Now, rows: map[string]string{}})
	d, err := l.Allow(context.Background(), "user-17", limiter.PerMinute(30))
	fmt.Println(d.Remaining, d.Store, err)
	// Output: 29 table <nil>
}
