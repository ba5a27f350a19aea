package app

import (
	"github.com/fnguard/fnguard/breaker"
	"github.com/fnguard/fnguard/breaker/firestorestate"
	"github.com/fnguard/fnguard/breaker/redisstate"
)

// AuthBreaker names the breaker and the pacer of calls to Firebase Auth.
const AuthBreaker = "firebase-auth"

// Breaker returns the named circuit breaker, with the default settings.
func (in *Instance) Breaker(name string) (*breaker.Breaker, error) {
	breakers, err := in.Breakers()
	if err != nil {
		return nil, err
	}
	return breakers.Breaker(name, breaker.Settings{}), nil
}

func (in *Instance) newBreakers(stores []breaker.Store) (*breaker.Panel, error) {
	if stores == nil {
		rdb, db, err := in.getDatabases()
		if err != nil {
			return nil, err
		}
		if rdb != nil {
			stores = append(stores, redisstate.New(rdb))
		}
		if db != nil {
			stores = append(stores, firestorestate.New(db))
		}
	}
	breakers := breaker.NewPanel(breaker.Options{Stores: stores, Logger: in.Logger, Disabled: !in.Settings.BreakersEnabled, Now: in.Now})
	// Registering it now lets an operator list it, and force it open, before its first call.
	breakers.Breaker(AuthBreaker, breaker.Settings{})
	return breakers, nil
}
