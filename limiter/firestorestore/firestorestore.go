// Package firestorestore counts in Firestore, with one document for each key.
//
// A decision is a read and, if it admits, a write on condition that the document
// has not changed. Calls that wait on an instance for the same document share
// both, so a burst on one key costs a few operations for each instance rather
// than for each call. Documents carry an expiresAt timestamp for a TTL policy,
// but no result depends on their being deleted.
package firestorestore

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"cloud.google.com/go/firestore"
	"google.golang.org/api/iterator"

	"github.com/fnguard/fnguard/internal/firestoredb"
	"github.com/fnguard/fnguard/internal/wait"
	"github.com/fnguard/fnguard/limiter/driver"
)

const (
	// updateTimeout limits a call, through all of its conflicts.
	updateTimeout = 10 * time.Second
	// A call fails sooner if Firestore replies to no RPC of this store for
	// replyTimeout. An exact rule has no other store to try, and reports it sooner.
	replyTimeout      = 4 * time.Second
	exactReplyTimeout = 1700 * time.Millisecond
)

// Store keeps counters in Firestore.
type Store struct {
	client     *firestore.Client
	replyCount atomic.Int64

	mu     sync.Mutex
	queues map[string]*updateQueue // by key, while calls wait for it
}

// New returns a store that uses client.
func New(client *firestore.Client) *Store {
	return &Store{client: client, queues: map[string]*updateQueue{}}
}

// Do implements [driver.Store].
func (s *Store) Do(ctx context.Context, req *driver.Request) (driver.Result, error) {
	result := new(driver.Result)
	err := s.Update(ctx, req, func(now driver.Micros, records []*driver.Record) {
		*result = driver.Apply(now, req, records)
	})
	if err != nil {
		return driver.Result{}, err
	}
	result.Store = "firestore"
	return *result, nil
}

// Update calls change with Firestore's time and the records of req.Keys, and
// atomically saves those that it changed. After a conflict it calls change
// again, on fresh records. Once Update has returned nil, the records of the last
// call are as they were saved, for reading only. After an error, change may
// still be running.
func (s *Store) Update(ctx context.Context, req *driver.Request, change func(now driver.Micros, records []*driver.Record)) error {
	ctx, cancel := context.WithTimeout(ctx, updateTimeout)
	defer cancel()
	timeout, replyCount := replyTimeout, s.replyCount.Load()
	if req.HasExactCheck() {
		timeout = exactReplyTimeout
	}
	u := &update{keys: slices.Clone(req.Keys), change: change, canceled: ctx.Done(), done: make(chan error, 1)}
	s.enqueueUpdate(u)
	updateErr, err := wait.Receive(ctx, u.done, timeout, func() bool {
		previous := replyCount
		replyCount = s.replyCount.Load()
		return replyCount != previous
	})
	return wrapError(cmp.Or(updateErr, err))
}

// ForEachBlock calls visit with each blocked key and the time that its block has
// left. It omits keys that only exact rules use. It needs the single-field index
// on blockedUntil.
func (s *Store) ForEachBlock(ctx context.Context, visit func(key string, remaining driver.Micros) error) error {
	const maxClockOffset = time.Hour
	docs := s.client.Collection(firestoredb.RateLimits).Select(blockedUntilField).
		Where(blockedUntilField, ">", time.Now().Add(-maxClockOffset)).Documents(ctx)
	defer docs.Stop()
	for {
		doc, err := docs.Next()
		if errors.Is(err, iterator.Done) {
			return nil
		} else if err != nil {
			return wrapError(err)
		}
		if until, _ := doc.Data()[blockedUntilField].(time.Time); until.After(doc.ReadTime) {
			if err := visit(doc.Ref.ID, driver.Span(until.Sub(doc.ReadTime))); err != nil {
				return err
			}
		}
	}
}
