// Package batch lets calls that wait at the same time share one round trip.
package batch

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
)

// Once overlapSize items wait, they are sent although other round trips are in
// flight. The server then works on one batch, and has the next buffered, while this
// process distributes the results of a third.
const (
	overlapSize = 24
	maxInFlight = 3
)

// A Queue has no timer: a call to an idle queue is sent at once, on the caller's
// goroutine, and whatever arrives during a round trip makes up the next.
type Queue[T any] struct {
	maxSize int
	send    func(context.Context, []T) error

	mu            sync.Mutex
	inFlightCount int
	waiting       []*batch[T]
}

type batch[T any] struct {
	items []T
	err   error
	done  chan struct{}
}

// New returns a queue that passes at most maxSize items at a time to send, which
// leaves each item's result in the item. It must bound its own time: a shared
// batch belongs to no caller, so it runs on a context that never ends.
func New[T any](maxSize int, send func(context.Context, []T) error) *Queue[T] {
	return &Queue[T]{maxSize: maxSize, send: send}
}

// Do sends item, and returns the error of its batch. If ctx ends first, the
// item may still be sent, and the caller must not touch it again.
func (q *Queue[T]) Do(ctx context.Context, item T) error {
	b := q.enqueueItem(item)
	if b == nil {
		err := q.send(ctx, []T{item})
		if next := q.finishBatch(err, ctx.Err() == nil); next != nil {
			go q.sendBatches(next)
		}
		return err
	}
	if ctx.Done() == nil { // a lone receive is much cheaper than a select
		<-b.done
		return b.err
	}
	select {
	case <-b.done:
		return b.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// enqueueItem adds item to a waiting batch, or returns nil and claims an idle queue.
func (q *Queue[T]) enqueueItem(item T) *batch[T] {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.inFlightCount == 0 {
		q.inFlightCount++
		return nil
	}
	if n := len(q.waiting); n == 0 || len(q.waiting[n-1].items) == q.maxSize {
		q.waiting = append(q.waiting, &batch[T]{items: make([]T, 0, min(q.maxSize, 32)), done: make(chan struct{})})
	}
	b := q.waiting[len(q.waiting)-1]
	b.items = append(b.items, item)
	if next := q.dequeueBatch(); next != nil {
		go q.sendBatches(next)
	}
	return b
}

func (q *Queue[T]) sendBatches(b *batch[T]) {
	for b != nil {
		sent := b
		sent.err = q.send(context.Background(), sent.items)
		b = q.finishBatch(sent.err, true)
		close(sent.done)
	}
}

// finishBatch ends a round trip and returns the batch to send next, if any. When the
// server has timed out, the waiting batches fail too, unsent, rather than wait
// for a second timeout.
func (q *Queue[T]) finishBatch(err error, isServerError bool) *batch[T] {
	q.mu.Lock()
	defer q.mu.Unlock()
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() && isServerError {
		for _, b := range q.waiting {
			b.err = err
			close(b.done)
		}
		q.waiting = nil
	}
	q.inFlightCount--
	return q.dequeueBatch()
}

// dequeueBatch starts a round trip for the first waiting batch, if it is due.
func (q *Queue[T]) dequeueBatch() *batch[T] {
	if len(q.waiting) == 0 || q.inFlightCount == maxInFlight || q.inFlightCount > 0 && len(q.waiting[0].items) < overlapSize {
		return nil
	}
	b := q.waiting[0]
	q.inFlightCount++
	q.waiting = slices.Delete(q.waiting, 0, 1)
	return b
}
