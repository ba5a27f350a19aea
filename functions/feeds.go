package functions

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/fnguard/fnguard"
	"github.com/fnguard/fnguard/breaker"
	"github.com/fnguard/fnguard/triggers"
)

func init() {
	fnguard.OnDocumentCreated("onCustomerFeedCreated", "customerFeeds/{feedId}", fanOutFeed,
		fnguard.Options{Concurrency: 10, MaxInstances: 50},
		// A redelivery must not restore an item that its reader has deleted.
		triggers.RunOnce())
}

const parallelInboxWrites = 32

// feed is the document customerFeeds/{id}.
type feed struct {
	Title       string   `firestore:"title"`
	Body        string   `firestore:"body"`
	CustomerIDs []string `firestore:"customerIds"`
}

// inboxItem is the document customers/{customerId}/inbox/{feedId}.
type inboxItem struct {
	Title    string    `firestore:"title"`
	Body     string    `firestore:"body"`
	PostedAt time.Time `firestore:"postedAt"`
	Read     bool      `firestore:"read"`
}

// fanOutFeed names each item after its feed and never overwrites one, so an
// interrupted run can be repeated.
func fanOutFeed(ctx context.Context, event triggers.Event[feed]) error {
	db, err := fnguard.Firestore(ctx)
	if err != nil {
		return err
	}
	item := inboxItem{Title: event.After.Title, Body: event.After.Body, PostedAt: event.Time}
	writes, ctx := errgroup.WithContext(ctx)
	writes.SetLimit(parallelInboxWrites)
	var undeliverable []string
	for _, id := range event.After.CustomerIDs {
		if !isDocumentID(id) {
			undeliverable = append(undeliverable, id)
			continue
		}
		writes.Go(func() error {
			_, err := db.Collection("customers").Doc(id).Collection("inbox").Doc(event.Params["feedId"]).Create(ctx, item)
			if status.Code(err) == codes.AlreadyExists {
				return nil
			}
			return err
		})
	}
	if err := writes.Wait(); err != nil {
		return fmt.Errorf("write to an inbox: %w", err)
	}
	if undeliverable != nil {
		return breaker.Permanent(fmt.Errorf("delivered to all but %q, which are not document ids", undeliverable))
	}
	return nil
}
