package functions

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/firestore"

	"github.com/fnguard/fnguard"
	"github.com/fnguard/fnguard/fnguardtest"
	"github.com/fnguard/fnguard/internal/testenv"
)

// shopDatabase is an App with a database.
type shopDatabase struct {
	*fnguardtest.App
	t  *testing.T
	db *firestore.Client
}

func newShopDatabase(t *testing.T) shopDatabase {
	app := fnguardtest.New(t, fnguardtest.Setting("FIRESTORE_EMULATOR_HOST", testenv.FirestoreHost(t)))
	db, err := fnguard.Firestore(app.Context())
	if err != nil {
		t.Fatal(err)
	}
	return shopDatabase{app, t, db}
}

func (s shopDatabase) createDocument(path string, document any) fnguardtest.Event {
	if _, err := s.db.Doc(path).Set(s.t.Context(), document); err != nil {
		s.t.Fatal(err)
	}
	return s.Created(path, document)
}

func (s shopDatabase) countDocuments(query firestore.Query) int {
	docs, err := query.Documents(s.t.Context()).GetAll()
	if err != nil {
		s.t.Fatal(err)
	}
	return len(docs)
}

// importCustomers delivers each creation twice in parallel, and again when it is rejected.
func (s shopDatabase) importCustomers(prefix string, n int) {
	var deliveries sync.WaitGroup
	for i := range n {
		event := s.createDocument(fmt.Sprint("customers/", prefix, i), customer{TenantID: "acme"})
		for range 2 {
			deliveries.Go(func() {
				err := fnguardtest.ErrRefused
				for attempts := 0; errors.Is(err, fnguardtest.ErrRefused) && attempts < 100; attempts++ {
					err = event.Fire("onCustomerCreatedCheckQuota")
					s.Advance(time.Second) // the pacer's queue moves by the App's clock
				}
				if err != nil {
					s.t.Error(err)
				}
			})
		}
	}
	deliveries.Wait()
}

func TestExactlyTheLicensedCustomersAreWithinQuota(t *testing.T) {
	t.Parallel()
	s := newShopDatabase(t)
	assertQuotaCounts := func(within, over int) {
		t.Helper()
		countCustomers := func(over bool) int {
			return s.countDocuments(s.db.Collection("customers").Where("overQuota", "==", over))
		}
		if countCustomers(false) != within || countCustomers(true) != over {
			t.Errorf("%d customers are within quota and %d over, expected %d and %d", countCustomers(false), countCustomers(true), within, over)
		}
	}
	s.createDocument("licences/acme", licence{MaxCustomers: 21})
	s.importCustomers("a", 30)
	assertQuotaCounts(21, 9)
	s.importCustomers("a", 3) // recreated, under ids that have been counted
	assertQuotaCounts(21, 9)

	s.createDocument("licences/acme", licence{MaxCustomers: 23})
	s.importCustomers("b", 4)
	assertQuotaCounts(23, 11)
	s.createDocument("licences/acme", licence{MaxCustomers: 5})
	s.importCustomers("c", 1)
	assertQuotaCounts(23, 12)
}

func TestCustomerWithoutALicenceBecomesADeadLetter(t *testing.T) {
	t.Parallel()
	s := newShopDatabase(t)
	for _, tenant := range []string{"", "acme/shards/0", "unlicensed"} {
		if err := s.createDocument("customers/c", customer{TenantID: tenant}).Fire("onCustomerCreatedCheckQuota"); !errors.Is(err, fnguardtest.ErrParked) {
			t.Errorf("tenant %q: %v", tenant, err)
		}
	}
	if err := s.Created("customers/deleted-since", customer{TenantID: "acme"}).Fire("onCustomerCreatedCheckQuota"); err != nil {
		t.Error(err)
	}
}

func TestFeedReachesEachInboxOnce(t *testing.T) {
	t.Parallel()
	s := newShopDatabase(t)
	inboxes := s.db.CollectionGroup("inbox")
	s.createDocument("customers/ada/inbox/sale", inboxItem{Title: "Sale", Read: true}) // from an interrupted run
	sale := s.Created("customerFeeds/sale", feed{Title: "Sale", CustomerIDs: []string{"ada", "bob", "cy", "bob"}})
	if err := sale.Fire("onCustomerFeedCreated"); err != nil {
		t.Fatal(err)
	}
	if all, read := s.countDocuments(inboxes.Where("title", "==", "Sale")), s.countDocuments(inboxes.Where("read", "==", true)); all != 3 || read != 1 {
		t.Errorf("%d items, %d of them read; expected 3 and 1", all, read)
	}

	if _, err := s.db.Doc("customers/bob/inbox/sale").Delete(t.Context()); err != nil {
		t.Fatal(err)
	}
	if err := sale.Fire("onCustomerFeedCreated"); err != nil || s.countDocuments(inboxes.Query) != 2 {
		t.Errorf("after a redelivery there are %d items, expected 2; %v", s.countDocuments(inboxes.Query), err)
	}

	err := s.Created("customerFeeds/odd", feed{CustomerIDs: []string{"a/b/c", "", "dee"}}).Fire("onCustomerFeedCreated")
	if !errors.Is(err, fnguardtest.ErrParked) || s.countDocuments(inboxes.Query) != 3 {
		t.Errorf("a feed with invalid ids left %d items, expected 3; %v", s.countDocuments(inboxes.Query), err)
	}
}
