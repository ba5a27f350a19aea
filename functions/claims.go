package functions

import (
	"context"
	"fmt"

	"cloud.google.com/go/firestore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/fnguard/fnguard"
	"github.com/fnguard/fnguard/triggers"
	"github.com/fnguard/fnguard/triggers/claims"
)

func init() {
	opts := fnguard.Options{Concurrency: 50, MaxInstances: 100, WritesAuth: true}
	fnguard.OnDocumentCreated("onErpUserDocumentCreated", "users/{uid}", syncErpUser, opts)
	fnguard.OnDocumentDeleted("onErpUserDocumentDeleted", "users/{uid}", syncErpUser, opts)
	fnguard.OnDocumentWritten("onShopUserPermissionChanged", "customerUsers/{docId}", syncShopUsers, opts,
		triggers.FairBy(getCustomerID))
}

// claimsPolicy is one policy for all three triggers, because appType depends on both collections.
var claimsPolicy = claims.Policy{Owns: []string{"appType", "shop"}, Read: readClaims}

// membership is the document customerUsers/{docId}.
type membership struct {
	UID         string   `firestore:"uid"`
	CustomerID  string   `firestore:"customerId"`
	Permissions []string `firestore:"permissions"`
}

// membershipEvent is not typed as a membership: a change that corrupts a
// document would then become a dead letter, and its old permissions would remain.
type membershipEvent = triggers.Event[map[string]any]

func syncErpUser(ctx context.Context, event triggers.Event[struct{}]) error {
	return fnguard.SyncClaims(ctx, claimsPolicy, event.Params["uid"])
}

func syncShopUsers(ctx context.Context, event membershipEvent) error {
	return fnguard.SyncClaims(ctx, claimsPolicy, getStringField(event.Before, "uid"), getStringField(event.After, "uid"))
}

func getCustomerID(event membershipEvent) string {
	if event.After == nil {
		return getStringField(event.Before, "customerId")
	}
	return getStringField(event.After, "customerId")
}

func getStringField(doc *map[string]any, name string) string {
	if doc == nil {
		return ""
	}
	text, _ := (*doc)[name].(string)
	return text
}

func readClaims(ctx context.Context, uid string) (claims.Claims, error) {
	db, err := fnguard.Firestore(ctx)
	if err != nil {
		return nil, err
	}
	shops, err := readShops(ctx, db, uid)
	if err != nil {
		return nil, fmt.Errorf("read customerUsers: %w", err)
	}
	erp, err := isErpUser(ctx, db, uid)
	if err != nil {
		return nil, fmt.Errorf("read users: %w", err)
	}

	granted := claims.Claims{}
	if len(shops) > 0 {
		granted["appType"], granted["shop"] = "shop", shops
	}
	if erp {
		granted["appType"] = "erp"
	}
	return granted, nil
}

// readShops returns the user's permissions by customer. Several documents for
// one customer are merged, and a malformed one grants nothing.
func readShops(ctx context.Context, db *firestore.Client, uid string) (map[string][]string, error) {
	docs, err := db.Collection("customerUsers").Where("uid", "==", uid).Documents(ctx).GetAll()
	if err != nil {
		return nil, err
	}
	shops := map[string][]string{}
	for _, doc := range docs {
		var m membership
		if err := doc.DataTo(&m); err != nil || m.CustomerID == "" {
			fnguard.Logger(ctx).Warn("ignored a malformed customerUsers document", "document", doc.Ref.ID, "error", err)
			continue
		}
		shops[m.CustomerID] = append(shops[m.CustomerID], m.Permissions...)
	}
	for customer, permissions := range shops {
		shops[customer] = removeDuplicates(permissions)
	}
	return shops, nil
}

// removeDuplicates preserves the order. It never returns nil, which would be null in the token.
func removeDuplicates(items []string) []string {
	unique, seen := []string{}, map[string]bool{}
	for _, item := range items {
		if !seen[item] {
			unique, seen[item] = append(unique, item), true
		}
	}
	return unique
}

func isErpUser(ctx context.Context, db *firestore.Client, uid string) (bool, error) {
	if !isDocumentID(uid) {
		return false, nil
	}
	_, err := db.Collection("users").Doc(uid).Get(ctx)
	if status.Code(err) == codes.NotFound {
		return false, nil
	}
	return err == nil, err
}
