package functions

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"

	"cloud.google.com/go/firestore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/fnguard/fnguard"
	"github.com/fnguard/fnguard/breaker"
	"github.com/fnguard/fnguard/triggers"
)

func init() {
	fnguard.OnDocumentCreated("onCustomerCreatedCheckQuota", "customers/{customerId}", checkQuota,
		fnguard.Options{Concurrency: 100, MaxInstances: 200},
		triggers.FairBy(func(e triggers.Event[customer]) string { return e.After.TenantID }))
}

// A single counter would exceed a document's write rate during a bulk import. So a
// licence's seats are divided among shards, and a pacer limits all instances to
// a few writes a second per shard.
const (
	seatShardCount  = 16
	seatsPerSecond  = 50
	maxSeatAttempts = 8
)

// customer is the document customers/{id}. The trigger adds overQuota to it.
type customer struct {
	TenantID string `firestore:"tenantId"`
}

// licence is the document licences/{tenantId}.
type licence struct {
	MaxCustomers int `firestore:"maxCustomers"`
}

// seatShard is the document licences/{tenantId}/shards/{n}.
type seatShard struct {
	Taken int `firestore:"taken"`
}

// quotaDecision is the document licences/{tenantId}/verdicts/{customerId}. It is
// written together with the seat, so a customer is counted exactly once.
type quotaDecision struct {
	OverQuota bool `firestore:"overQuota"`
}

func checkQuota(ctx context.Context, event triggers.Event[customer]) error {
	tenant := event.After.TenantID
	if !isDocumentID(tenant) {
		return breaker.Permanent(fmt.Errorf("tenantId %q is not a document id", tenant))
	}
	db, err := fnguard.Firestore(ctx)
	if err != nil {
		return err
	}
	limits, err := fnguard.Limiter(ctx)
	if err != nil {
		return err
	}
	pacer := triggers.Pacer{Limiter: limits, Name: "licences/" + tenant, PerSecond: seatsPerSecond}
	for range maxSeatAttempts {
		if err := pacer.Wait(ctx); err != nil {
			return err
		}
		if err := assignSeat(ctx, db, db.Doc(event.Path), db.Collection("licences").Doc(tenant)); !isWriteConflict(err) {
			return err
		}
	}
	return fmt.Errorf("%w: write conflict in all %d attempts", triggers.ErrBusy, maxSeatAttempts)
}

// assignSeat reads without locks, and writes on condition that the documents are unchanged.
func assignSeat(ctx context.Context, db *firestore.Client, customerRef, licenceRef *firestore.DocumentRef) error {
	decisionRef := licenceRef.Collection("verdicts").Doc(customerRef.ID)
	refs := []*firestore.DocumentRef{customerRef, decisionRef, licenceRef}
	for n := range seatShardCount {
		refs = append(refs, licenceRef.Collection("shards").Doc(strconv.Itoa(n)))
	}
	snaps, err := db.GetAll(ctx, refs)
	if err != nil {
		return err
	}
	customerSnap, decisionSnap, licenceSnap, shards := snaps[0], snaps[1], snaps[2], snaps[3:]
	if !customerSnap.Exists() {
		return nil
	}
	if decisionSnap.Exists() { // a redelivery, or a customer that was deleted and recreated
		_, err := customerRef.Update(ctx, []firestore.Update{{Path: "overQuota", Value: decisionSnap.Data()["overQuota"]}})
		return err
	}
	if !licenceSnap.Exists() {
		return breaker.Permanent(fmt.Errorf("tenant %q has no licence", licenceRef.ID))
	}
	var l licence
	if err := licenceSnap.DataTo(&l); err != nil {
		return breaker.Permanent(fmt.Errorf("the licence of tenant %q: %w", licenceRef.ID, err))
	}
	shard, err := pickAvailableShard(shards, l.MaxCustomers)
	if err != nil {
		return breaker.Permanent(err)
	}
	return db.RunTransaction(ctx, func(_ context.Context, tx *firestore.Transaction) error {
		return errors.Join(
			takeSeat(tx, shard),
			tx.Create(decisionRef, quotaDecision{OverQuota: shard == nil}),
			tx.Update(customerRef, []firestore.Update{{Path: "overQuota", Value: shard == nil}}))
	})
}

// pickAvailableShard picks a random shard with a free seat. It returns nil if every seat is taken.
func pickAvailableShard(shards []*firestore.DocumentSnapshot, seats int) (*firestore.DocumentSnapshot, error) {
	var available []*firestore.DocumentSnapshot
	freeCount := seats
	for n, snap := range shards {
		var shard seatShard
		if err := snap.DataTo(&shard); snap.Exists() && err != nil {
			return nil, fmt.Errorf("%s: %w", snap.Ref.Path, err)
		}
		freeCount -= shard.Taken
		// The shard owns the seats numbered n, n+seatShardCount, and so on.
		if n+shard.Taken*seatShardCount < seats {
			available = append(available, snap)
		}
	}
	if freeCount <= 0 { // a reduced licence can be full while a shard is not
		return nil, nil
	}
	return available[rand.N(len(available))], nil
}

func takeSeat(tx *firestore.Transaction, shard *firestore.DocumentSnapshot) error {
	switch {
	case shard == nil:
		return nil
	case !shard.Exists():
		return tx.Create(shard.Ref, seatShard{Taken: 1})
	default:
		return tx.Update(shard.Ref, []firestore.Update{{Path: "taken", Value: firestore.Increment(1)}}, firestore.LastUpdateTime(shard.UpdateTime))
	}
}

// isWriteConflict reports whether a conditional write lost to a concurrent write.
func isWriteConflict(err error) bool {
	return slices.Contains([]codes.Code{codes.FailedPrecondition, codes.AlreadyExists, codes.NotFound, codes.Aborted}, status.Code(err))
}
