package app

import (
	"errors"
	"fmt"

	"github.com/fnguard/fnguard/limiter"
	"github.com/fnguard/fnguard/limiter/failover"
	"github.com/fnguard/fnguard/limiter/firestorestore"
	"github.com/fnguard/fnguard/limiter/memstore"
	"github.com/fnguard/fnguard/limiter/redisstore"
)

// A Store selects where a function's limits are counted. The root package describes each one.
type Store int

// The stores.
const (
	DefaultStore Store = iota
	RedisStore
	FirestoreStore
	MemoryStore

	storeCount
)

// Limiter returns the instance's limiter on store.
func (in *Instance) Limiter(store Store) (*limiter.Limiter, error) {
	return in.limiters[store]()
}

func (in *Instance) initLimiters(injected limiter.Store) {
	for store := range storeCount {
		in.limiters[store] = memoize(in, func() (*limiter.Limiter, error) {
			switch {
			case injected == nil:
				return in.openLimiter(store)
			case store == DefaultStore:
				return in.newLimiter(injected), nil
			default: // one limiter per store, so that a Reset also clears the cached rejections
				return in.Limiter(DefaultStore)
			}
		})
	}
}

func (in *Instance) openLimiter(store Store) (*limiter.Limiter, error) {
	opened, err := in.openStore(store)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", limiter.ErrUnavailable, err)
	}
	return in.newLimiter(opened), nil
}

func (in *Instance) newLimiter(store limiter.Store) *limiter.Limiter {
	observer := &decisionObserver{logger: in.Logger}
	return limiter.New(store, limiter.WithClock(in.Now), limiter.WithLogger(in.Logger), limiter.WithObserver(observer.observe))
}

func (in *Instance) openStore(store Store) (limiter.Store, error) {
	switch store {
	case MemoryStore:
		return memstore.New(memstore.Options{Now: in.Now}), nil
	case RedisStore:
		rdb, err := in.Redis()
		if err != nil {
			return nil, err
		}
		return redisstore.New(rdb), nil
	case FirestoreStore:
		db, err := in.Firestore()
		if err != nil {
			return nil, err
		}
		return firestorestore.New(db), nil
	default:
		return in.openDefaultStore()
	}
}

// openDefaultStore uses whichever of Redis and Firestore are configured. With
// neither it fails, because counting in memory would give each instance its own quota.
func (in *Instance) openDefaultStore() (limiter.Store, error) {
	rdb, redisErr := in.Redis()
	db, firestoreErr := in.Firestore()
	switch {
	case redisErr == nil && firestoreErr == nil:
		return failover.New(rdb, firestorestore.New(db), failover.Options{Logger: in.Logger}), nil
	case redisErr == nil && errors.Is(firestoreErr, ErrNotConfigured):
		return redisstore.New(rdb), nil
	case firestoreErr == nil:
		return firestorestore.New(db), nil
	default:
		return nil, errors.Join(redisErr, firestoreErr)
	}
}
