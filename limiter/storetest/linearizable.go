package storetest

import (
	"crypto/rand"
	mathrand "math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/anishathalye/porcupine"

	"github.com/fnguard/fnguard/limiter/driver"
)

const pairLimit = 12

// pairOp is a request on the first, the second or both of two keys.
type pairOp struct {
	op     driver.Op
	amount int64
	keys   []int
}

// pairModel is two counters on a stopped clock.
var pairModel = porcupine.Model{
	Init: func() any { return [2]int64{} },
	Step: func(state, input, output any) (bool, any) {
		used, _ := state.([2]int64)
		in, _ := input.(pairOp)
		out, _ := output.(driver.Result)
		allowed := true
		for _, k := range in.keys {
			allowed = allowed && (in.op > driver.Peek || used[k]+in.amount <= pairLimit)
		}
		ok := out.Allowed == allowed
		for i, k := range in.keys {
			switch {
			case in.op == driver.Take && allowed:
				used[k] += in.amount
			case in.op == driver.Refund:
				used[k] = max(used[k]-in.amount, 0)
			case in.op == driver.Reset:
				used[k] = 0
			}
			ok = ok && (in.op > driver.Peek || out.Usage[i].Remaining == pairLimit-used[k])
		}
		return ok, used
	},
}

// testLinearizable checks concurrent histories on the stores themselves, beneath
// the limiter's rejection cache.
func (h harness) testLinearizable(t *testing.T) {
	stores, group := []driver.Store{h.open(), h.open()}, "{"+rand.Text()+"}"
	rule := driver.Rule{ID: driver.NewID(driver.Sliding, driver.Span(hour), ""), Limit: pairLimit}
	ops := []driver.Op{driver.Take, driver.Take, driver.Take, driver.Take, driver.Take, driver.Peek, driver.Refund, driver.Refund, driver.Reset}

	const clients, callsEach = 6, 20
	history := make([]porcupine.Operation, clients*callsEach)
	var ticks atomic.Int64
	var wg sync.WaitGroup
	for client := range clients {
		random := mathrand.New(mathrand.NewPCG(uint64(client), 0))
		wg.Go(func() {
			for call := range callsEach {
				in := pairOp{op: ops[random.IntN(len(ops))], amount: 1 + random.Int64N(4), keys: random.Perm(2)[:1+random.IntN(2)]}
				req := &driver.Request{Op: in.op, Amount: in.amount}
				for i, k := range in.keys {
					req.Keys, req.Checks = append(req.Keys, group+"ab"[k:k+1]), append(req.Checks, driver.Check{Key: i, Rule: rule})
				}
				if in.op == driver.Reset {
					in.keys, req.Keys, req.Checks = in.keys[:1], req.Keys[:1], nil
				}
				begin := ticks.Add(1)
				result, err := stores[client%len(stores)].Do(t.Context(), req)
				if err != nil {
					t.Error(err)
					return
				}
				history[client*callsEach+call] = porcupine.Operation{ClientId: client, Input: in, Call: begin, Output: result, Return: ticks.Add(1)}
			}
		})
	}
	wg.Wait()
	if !t.Failed() && !porcupine.CheckOperations(pairModel, history) {
		t.Errorf("no order of these operations explains their results: %+v", history)
	}
}
