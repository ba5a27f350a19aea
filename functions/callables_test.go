package functions

import (
	"crypto/rand"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"firebase.google.com/go/v4/auth"

	"github.com/fnguard/fnguard"
	"github.com/fnguard/fnguard/callable"
	"github.com/fnguard/fnguard/fnguardtest"
	"github.com/fnguard/fnguard/internal/testenv"
)

func assertCode(t *testing.T, err error, expected callable.Code) {
	t.Helper()
	if got := callable.CodeOf(err); got != expected {
		t.Errorf("got %v, expected %q", err, expected)
	}
}

func TestPingNeedsNoTokensAndIsLimitedByAddress(t *testing.T) {
	t.Parallel()
	anonymous := fnguardtest.New(t).Anonymous().WithoutAppCheck()
	for _, data := range slices.Repeat([]any{nil, "hello", map[string]int{"n": 1}}, 10) {
		var got map[string]bool
		if err := anonymous.Call("ping", data, &got); err != nil || !got["pong"] {
			t.Fatalf("got %v, %v", got, err)
		}
	}
	assertCode(t, anonymous.Call("ping", nil, nil), callable.ResourceExhausted)
	assertCode(t, anonymous.From("192.0.2.2").Call("ping", nil, nil), "")
}

func TestCreateOrderWritesOnlyWhatItAdmits(t *testing.T) {
	t.Parallel()
	app := fnguardtest.New(t, fnguardtest.Setting("FIRESTORE_EMULATOR_HOST", testenv.FirestoreHost(t)))
	items := []orderItem{{SKU: "A1", Quantity: 2}}
	for _, invalid := range [][]orderItem{nil, {{" ", 1}}, {{"A1", 0}}, {{"A1", maxQuantity + 1}}, slices.Repeat(items, maxOrderItems+1)} {
		assertCode(t, app.User("bob").Call("createOrder", cart{invalid}, nil), callable.InvalidArgument)
	}
	assertCode(t, app.Anonymous().Call("createOrder", cart{items}, nil), callable.Unauthenticated)

	receipts := make([]receipt, 50)
	var calls sync.WaitGroup
	for i := range receipts {
		calls.Go(func() {
			if err := app.User("alice").Call("createOrder", cart{items}, &receipts[i]); err != nil {
				assertCode(t, err, callable.ResourceExhausted)
			}
		})
	}
	calls.Wait()

	db, err := fnguard.Firestore(app.Context())
	if err != nil {
		t.Fatal(err)
	}
	docs, err := db.Collection("orders").Documents(t.Context()).GetAll()
	if err != nil || len(docs) != 30 {
		t.Fatalf("%d orders exist, %v", len(docs), err)
	}
	for _, doc := range docs {
		var got order
		if err := doc.DataTo(&got); err != nil || got.UID != "alice" || !reflect.DeepEqual(got.Items, items) ||
			got.CreatedAt.IsZero() || !slices.Contains(receipts, receipt{doc.Ref.ID}) {
			t.Errorf("order %s is %+v, %v", doc.Ref.ID, got, err)
		}
	}
}

func TestAdminsCreateAndDeleteUsers(t *testing.T) {
	t.Parallel()
	app := fnguardtest.New(t, fnguardtest.Setting("FIREBASE_AUTH_EMULATOR_HOST", testenv.AuthHost(t)))
	users, err := fnguard.Auth(app.Context())
	if err != nil {
		t.Fatal(err)
	}
	root, account := app.Admin("root"), newAccount{Email: "ada@example.com", Password: rand.Text()}

	assertCode(t, app.User("alice").Call("createAuthUser", account, nil), callable.PermissionDenied)
	assertCode(t, root.Call("createAuthUser", newAccount{"Ada <ada@example.com>", account.Password}, nil), callable.InvalidArgument)
	assertCode(t, root.Call("createAuthUser", newAccount{account.Email, "short"}, nil), callable.InvalidArgument)
	var created accountID
	assertCode(t, root.Call("createAuthUser", account, &created), "")
	if user, err := users.GetUser(t.Context(), created.UID); err != nil || user.Email != account.Email {
		t.Fatalf("Auth has %+v, %v", user, err)
	}
	for range 7 {
		assertCode(t, root.Call("createAuthUser", account, nil), callable.AlreadyExists)
	}
	assertCode(t, root.Call("createAuthUser", account, nil), callable.ResourceExhausted)

	assertCode(t, app.User("alice").Call("deleteAuthUser", created, nil), callable.PermissionDenied)
	assertCode(t, root.Call("deleteAuthUser", accountID{}, nil), callable.InvalidArgument)
	assertCode(t, root.Call("deleteAuthUser", created, nil), "")
	assertCode(t, root.Call("deleteAuthUser", created, nil), callable.NotFound)
	if _, err := users.GetUser(t.Context(), created.UID); !auth.IsUserNotFound(err) {
		t.Errorf("after deletion: %v", err)
	}
	if logs := app.Logs(); strings.Contains(logs, account.Email) || strings.Contains(logs, account.Password) || !strings.Contains(logs, "(exact)") {
		t.Errorf("expected a rejection by an exact rule and no credentials, got:\n%s", logs)
	}
}
