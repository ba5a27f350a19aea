package emulator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// ErrBusy means that every instance stayed full, at the instance cap, for
// Config.QueueTimeout. The gateway responds with 429, as Cloud Run does.
var ErrBusy = errors.New("no instance is available")

// pool scales one function. A request takes a slot on an instance that has
// one, or else starts an instance, or else, at the cap, joins the queue.
type pool struct {
	launcher                  *launcher
	queueTimeout, idleTimeout time.Duration

	mu       sync.Mutex
	revision *revision
	// instances take requests. Retired ones are no longer among them.
	instances []*instance
	// queue holds a channel for each waiting request, on which it receives a slot.
	queue  []chan *instance
	totals Totals
}

// acquire takes a slot, on an instance that may still be starting.
func (p *pool) acquire(ctx context.Context) (*instance, error) {
	waiter := make(chan *instance, 1)
	p.mu.Lock()
	p.totals.Requests++
	p.queue = append(p.queue, waiter)
	p.dispatch()
	p.mu.Unlock()

	var err error
	select {
	case in := <-waiter:
		return in, nil
	case <-time.After(p.queueTimeout):
		err = ErrBusy
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	index := slices.Index(p.queue, waiter)
	if index < 0 { // It received a slot concurrently.
		return <-waiter, nil
	}
	p.queue = slices.Delete(p.queue, index, index+1)
	if errors.Is(err, ErrBusy) {
		p.totals.Rejected++
	}
	return nil, err
}

func (p *pool) release(in *instance) {
	p.mu.Lock()
	defer p.mu.Unlock()
	in.inFlight--
	p.dispatch()
	p.scheduleIdleStop(in)
}

// dispatch assigns the free slots in FIFO order.
func (p *pool) dispatch() {
	for len(p.queue) > 0 {
		in := p.selectInstance()
		if in == nil && len(p.instances) < p.revision.MaxInstances {
			in = p.launch()
		}
		if in == nil {
			return
		}
		in.inFlight++
		in.requests++
		p.totals.PeakConcurrency = max(p.totals.PeakConcurrency, in.inFlight)
		p.queue[0] <- in
		p.queue = p.queue[1:]
	}
}

// selectInstance returns the least busy instance with a free slot. It prefers one that is
// ready to one that is starting, and selects idle ones round-robin.
func (p *pool) selectInstance() *instance {
	var best *instance
	for _, in := range p.instances {
		switch {
		case in.inFlight >= p.revision.Concurrency:
		case best == nil:
			best = in
		case in.isReady() != best.isReady():
			if in.isReady() {
				best = in
			}
		case cmp.Or(cmp.Compare(in.inFlight, best.inFlight), cmp.Compare(in.requests, best.requests)) < 0:
			best = in
		}
	}
	return best
}

func (p *pool) launch() *instance {
	p.totals.ColdStarts++
	in := p.launcher.launch(InstanceID{p.revision.Name, p.totals.ColdStarts}, p.revision, p.remove)
	p.instances = append(p.instances, in)
	p.totals.PeakInstances = max(p.totals.PeakInstances, len(p.instances))
	return in
}

// remove takes an instance that has failed or ended out of service.
func (p *pool) remove(in *instance) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.retire(in)
	p.dispatch()
}

// scheduleIdleStop stops an instance without requests: at once if it is retired, else after the idle timeout.
func (p *pool) scheduleIdleStop(in *instance) {
	if in.idle != nil {
		in.idle.Stop()
	}
	switch {
	case in.inFlight > 0:
	case in.retired:
		in.stop()
	default:
		in.idle = time.AfterFunc(p.idleTimeout, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			if in.inFlight == 0 && len(p.instances) > p.revision.MinInstances {
				p.retire(in)
			}
		})
	}
}

// retire sends an instance no more requests, and stops it after its last.
func (p *pool) retire(in *instance) {
	in.retired = true
	p.instances = slices.DeleteFunc(p.instances, func(other *instance) bool { return other == in })
	p.scheduleIdleStop(in)
}

// deploy replaces the instances with ones of rev, on demand.
func (p *pool) deploy(rev *revision) {
	p.mu.Lock()
	p.revision = rev
	p.mu.Unlock()
	p.retireAll()
}

func (p *pool) retireAll() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.instances) > 0 {
		p.retire(p.instances[0])
	}
	p.dispatch()
}

func (p *pool) getFunction() Function {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.revision.Function
}

func (p *pool) boot(ctx context.Context, n int) error {
	if fn := p.getFunction(); n > fn.MaxInstances {
		return fmt.Errorf("%s may have %d instances, not %d", fn.Name, fn.MaxInstances, n)
	}
	p.mu.Lock()
	for len(p.instances) < n {
		p.scheduleIdleStop(p.launch())
	}
	instances := slices.Clone(p.instances)
	p.mu.Unlock()
	for _, in := range instances {
		if err := in.waitUntilReady(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (p *pool) kill(id InstanceID) error {
	p.mu.Lock()
	i := slices.IndexFunc(p.instances, func(in *instance) bool { return in.id == id })
	if i < 0 {
		p.mu.Unlock()
		return fmt.Errorf("%s is not running", id)
	}
	in := p.instances[i]
	p.mu.Unlock()
	if <-in.ready; in.err == nil {
		in.proc.Kill()
	}
	<-in.exited
	return nil
}
