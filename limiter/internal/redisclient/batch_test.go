package redisclient

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/fnguard/fnguard/internal/testenv"
	"github.com/fnguard/fnguard/limiter/driver"
	"github.com/fnguard/fnguard/limiter/internal/faketime"
	"github.com/fnguard/fnguard/limiter/memstore"
	"github.com/fnguard/fnguard/limiter/storetest"
)

func newLargeRule(kind driver.Kind) driver.Rule {
	return driver.Rule{ID: driver.NewID(kind, driver.Span(time.Minute), ""), Limit: 1e6, Rate: 60}
}

// The script reads all of a batch's records at its start, so a key that occurs
// twice must see its first charge, whichever way each was served. Takes that fit
// give the same sum in any order.
func TestABatchLosesNoChargeToAKeyThatItNamesTwice(t *testing.T) {
	clock := storetest.NewClock()
	client := New(faketime.Redis(testenv.Redis(t).Client(t), clock.Now))
	reference := memstore.New(memstore.Options{Now: clock.Now})
	sliding, bucket := driver.Check{Rule: newLargeRule(driver.Sliding)}, driver.Check{Rule: newLargeRule(driver.Bucket)}
	layouts := [][]driver.Check{{sliding}, {bucket}, {sliding, bucket}, {sliding, {Key: 1, Rule: sliding.Rule}}}

	random := rand.New(rand.NewPCG(1, 1))
	for round := range 600 {
		clock.Advance(time.Duration(random.IntN(4000)) * time.Millisecond)
		keys := []string{fmt.Sprint("a", round/10), fmt.Sprint("b", round/10)}
		var calls []*call
		for range 1 + random.IntN(6) {
			checks := layouts[round/10%len(layouts)]
			if random.IntN(12) == 0 {
				checks = layouts[random.IntN(len(layouts))]
			}
			slices.Reverse(keys[:random.IntN(3)])
			req := &driver.Request{Amount: 1 + 80*random.Int64N(2), Keys: slices.Clone(keys[:1+checks[len(checks)-1].Key]), Checks: checks}
			calls = append(calls, &call{req: req})
			reference.Do(t.Context(), req)
		}
		if err := client.sendCalls(t.Context(), calls); err != nil {
			t.Fatal(err)
		}
		for _, key := range keys {
			peek := &driver.Request{Op: driver.Peek, Amount: 1, Keys: []string{key}, Checks: layouts[2]}
			got, err := client.Execute(t.Context(), peek, 0)
			if expected, _ := reference.Do(t.Context(), peek); err != nil || !slices.Equal(got.Usage, expected.Usage) {
				t.Fatalf("round %d, key %s: got %+v, %v; expected %+v", round, key, got.Usage, err, expected.Usage)
			}
		}
	}
}

// Lua bounds how many values one call may take, and how deep calls may go.
func TestTheLargestBatchIsServed(t *testing.T) {
	embedded := redis.NewClient(&redis.Options{Addr: miniredis.RunT(t).Addr(), ReadTimeout: time.Minute})
	defer embedded.Close()
	for name, client := range map[string]*redis.Client{"redis": testenv.Redis(t).Client(t), "miniredis": embedded} {
		calls := make([]*call, maxBatchSize)
		for i := range calls {
			req := &driver.Request{Op: []driver.Op{driver.Peek, driver.Take}[i%2], Amount: 1}
			for k := range driver.MaxChecks {
				req.Keys, req.Checks = append(req.Keys, fmt.Sprint(i, k)), append(req.Checks, driver.Check{Key: k, Rule: newLargeRule(driver.Fixed)})
			}
			calls[i] = &call{req: req}
		}
		if err := New(client).sendCalls(t.Context(), calls); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
