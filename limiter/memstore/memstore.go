// Package memstore counts in the memory of one process.
//
// It suits tests and a single server. It guarantees nothing across instances or
// restarts: each has an allowance of its own, so whoever can force cold starts
// can multiply a limit. Its memory is bounded by evicting the least recently
// used key, so a burst of new keys can also erase an old key's usage.
package memstore

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/fnguard/fnguard/limiter/driver"
)

// Options configure a Store. The zero value is ready to use.
type Options struct {
	// MaxKeys bounds the number of keys. The default of 50,000 takes about 15 MB.
	MaxKeys int
	// Now is the store's clock. The default is time.Now.
	Now func() time.Time
}

// Store keeps counters in memory.
type Store struct {
	now     func() time.Time
	mu      sync.Mutex
	records *simplelru.LRU[string, *driver.Record]
}

// New returns an empty store. It panics if MaxKeys is negative.
func New(opts Options) *Store {
	records, err := simplelru.NewLRU[string, *driver.Record](cmp.Or(opts.MaxKeys, 50_000), nil)
	if err != nil {
		panic(fmt.Sprintf("memstore: MaxKeys is %d; expected 0 or more", opts.MaxKeys))
	}
	if opts.Now == nil {
		opts.Now = time.Now
	}
	return &Store{now: opts.Now, records: records}
}

// Do implements [driver.Store].
func (s *Store) Do(_ context.Context, req *driver.Request) (driver.Result, error) {
	records := make([]*driver.Record, len(req.Keys))
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, key := range req.Keys {
		if records[i], _ = s.records.Get(key); records[i] == nil {
			records[i] = new(driver.Record)
		}
	}
	now := driver.At(s.now())
	result := driver.Apply(now, req, records)
	for i, key := range req.Keys {
		if records[i].Expires() > now {
			s.records.Add(key, records[i])
		} else {
			s.records.Remove(key)
		}
	}
	result.Store = "memory"
	return result, nil
}
