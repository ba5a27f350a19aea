package app

import (
	"github.com/fnguard/fnguard/triggers"
	"github.com/fnguard/fnguard/triggers/claims"
)

func (in *Instance) newClaimsSyncer(leases *claims.Leases) (*claims.Syncer, error) {
	api, err := in.AuthAPI()
	if err != nil {
		return nil, err
	}
	authBreaker, err := in.Breaker(AuthBreaker)
	if err != nil {
		return nil, err
	}
	// All functions share one pacer, so it ignores the store that this function declares.
	pacerLimiter, err := in.Limiter(DefaultStore)
	if err != nil {
		return nil, err
	}
	if leases == nil {
		if leases, err = in.newLeases(); err != nil {
			return nil, err
		}
	}
	return &claims.Syncer{
		Auth:    claims.Auth{Client: api.HTTP, Project: api.Project, URL: api.BaseURL},
		Pacer:   triggers.Pacer{Limiter: pacerLimiter, Name: AuthBreaker, PerSecond: float64(in.Settings.AuthWritesPerSecond)},
		Breaker: authBreaker,
		Leases:  *leases,
	}, nil
}

func (in *Instance) newLeases() (*claims.Leases, error) {
	db, err := in.Firestore()
	if err != nil {
		return nil, err
	}
	rdb, err := getOptional(in.Redis)
	if rdb == nil { // a nil *redis.Client would be a non-nil interface value
		return new(claims.NewLeases(db, nil)), err
	}
	return new(claims.NewLeases(db, rdb)), nil
}
