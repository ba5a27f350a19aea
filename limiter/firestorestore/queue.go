package firestorestore

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/fnguard/fnguard/internal/firestoredb"
	"github.com/fnguard/fnguard/limiter/driver"
)

// maxDocuments keeps one commit small.
const maxDocuments = 100

// update is one call to Update.
type update struct {
	keys     []string
	change   func(driver.Micros, []*driver.Record)
	canceled <-chan struct{}
	done     chan error
	writeID  []byte // of the last commit that included it
}

func (u *update) isCanceled() bool {
	select {
	case <-u.canceled:
		return true
	default:
		return false
	}
}

// An updateQueue serves updates whose documents overlap, one batch at a time. An
// update that spans two queues joins one; the write's precondition keeps that correct.
type updateQueue struct {
	keys    []string
	updates []*update
}

func (s *Store) enqueueUpdate(u *update) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var q *updateQueue
	if i := slices.IndexFunc(u.keys, func(key string) bool { return s.queues[key] != nil }); i >= 0 {
		q = s.queues[u.keys[i]]
	} else {
		q = new(updateQueue)
		go s.serveQueue(q)
	}
	q.updates = append(q.updates, u)
	s.claimKeys(q, u)
}

func (s *Store) claimKeys(q *updateQueue, u *update) {
	for _, key := range u.keys {
		if s.queues[key] == nil {
			s.queues[key], q.keys = q, append(q.keys, key)
		}
	}
}

// serveQueue runs until the queue is empty. A batch belongs to no one caller, so it
// has a context of its own.
func (s *Store) serveQueue(q *updateQueue) {
	delays := backoff.ExponentialBackOff{
		InitialInterval: 50 * time.Millisecond, MaxInterval: 500 * time.Millisecond, Multiplier: 2, RandomizationFactor: 0.9,
	}
	for batch := s.dequeueBatch(q, nil); len(batch) > 0; batch = s.dequeueBatch(q, batch) {
		ctx, cancel := context.WithTimeout(context.Background(), updateTimeout)
		var err error
		batch, err = s.commitBatch(ctx, batch)
		cancel()
		if errors.Is(err, firestoredb.ErrConflict) {
			time.Sleep(delays.NextBackOff())
			continue
		}
		for _, u := range batch {
			u.done <- err
		}
		batch = nil
		delays.Reset()
	}
}

// dequeueBatch returns the updates to retry and those that have arrived since,
// without the canceled ones. If none is left, the queue has released all its keys.
func (s *Store) dequeueBatch(q *updateQueue, retries []*update) []*update {
	s.mu.Lock()
	defer s.mu.Unlock()
	updates := slices.DeleteFunc(append(retries, q.updates...), (*update).isCanceled)

	for _, key := range q.keys {
		delete(s.queues, key)
	}
	q.keys, q.updates = q.keys[:0], nil
	for i, u := range updates {
		if s.claimKeys(q, u); i > 0 && len(q.keys) > maxDocuments && q.updates == nil {
			q.updates = slices.Clone(updates[i:])
		}
	}
	return updates[:len(updates)-len(q.updates)]
}
