package drill

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"cloud.google.com/go/firestore"

	"github.com/fnguard/fnguard/emulator"
)

const (
	// revocationCount is the number of permissions that the low-traffic tenant revokes during the burst.
	revocationCount = 10
	// usersPerBatch keeps a commit under Firestore's 500 writes.
	usersPerBatch = 100
)

// burstUser holds one user's documents and claims.
type burstUser struct {
	uid string
	// before and after are the user's claims, as JSON.
	before, after string
	// existing is written before the burst, changes during it, and laterChanges in a subsequent commit.
	existing, changes, laterChanges []documentWrite
	// revoked marks a user of the low-traffic tenant, whose single change is timed.
	revoked bool
}

// documentWrite sets a document, or deletes it if data is nil.
type documentWrite struct {
	path string
	data map[string]any
}

func newMembership(doc, uid, customer string, permissions ...string) documentWrite {
	return documentWrite{"customerUsers/" + doc, map[string]any{"uid": uid, "customerId": customer, "permissions": permissions}}
}

func (w documentWrite) asDelete() documentWrite { return documentWrite{path: w.path} }

// burstUsers lists the affected users in commit order.
type burstUsers []burstUser

// newBurstUsers interleaves the import, the busy tenant's changes and the low-traffic
// tenant's revocations evenly, so that all three span the burst.
func newBurstUsers(users, memberships int) burstUsers {
	var all burstUsers
	for i, imported, revoked := 0, 0, 0; i < memberships; i++ {
		all = append(all, newShopUsers(i)...)
		for ; imported*memberships < users*(i+1); imported++ {
			all = append(all, newERPUser(imported))
		}
		if (2*revoked+1)*memberships <= 2*revocationCount*i {
			all = append(all, newRevokedUser(revoked))
			revoked++
		}
	}
	return all
}

func newERPUser(i int) burstUser {
	uid := fmt.Sprint("erp-", i)
	user := burstUser{uid: uid, before: `{}`, after: `{"appType":"erp"}`, changes: []documentWrite{{"users/" + uid, map[string]any{"name": uid}}}}
	switch i % 50 {
	case 0:
		user.before, user.after = `{"admin":true}`, `{"admin":true,"appType":"erp"}`
	case 1:
		user.existing = []documentWrite{newMembership(uid, uid, "busy", "read")}
		user.before, user.after = `{"appType":"shop","shop":{"busy":["read"]}}`, `{"appType":"erp","shop":{"busy":["read"]}}`
	}
	return user
}

// newShopUsers returns the users whom the busy tenant's i-th document affects.
func newShopUsers(i int) []burstUser {
	const (
		reader = `{"appType":"shop","shop":{"busy":["read"]}}`
		buyer  = `{"appType":"shop","shop":{"busy":["read","buy"]}}`
	)
	uid := fmt.Sprint("shop-", i)
	reads, buys := newMembership(uid, uid, "busy", "read"), newMembership(uid, uid, "busy", "read", "buy")
	switch i % 20 {
	case 0, 12, 13: // joins
		return []burstUser{{uid: uid, before: `{}`, after: reader, changes: []documentWrite{reads}}}
	case 1, 14, 15, 16: // may no longer buy
		return []burstUser{{uid: uid, before: buyer, after: reader, existing: []documentWrite{buys}, changes: []documentWrite{reads}}}
	case 2: // reassigns the document
		newOwner := uid + "-heir"
		return []burstUser{
			{uid: uid, before: reader, after: `{}`, existing: []documentWrite{reads}, changes: []documentWrite{newMembership(uid, newOwner, "busy", "read")}},
			{uid: newOwner, before: `{}`, after: reader},
		}
	case 3: // is promoted and then removed, so a late event could restore a permission
		return []burstUser{{uid: uid, before: reader, after: `{}`, existing: []documentWrite{reads}, changes: []documentWrite{buys}, laterChanges: []documentWrite{buys.asDelete()}}}
	case 4, 6, 8, 10: // the next user's second document
		return nil
	case 5, 7, 9, 11: // leaves two shops at once
		second := newMembership(uid+"-2", uid, "branch", "read")
		return []burstUser{{
			uid: uid, before: `{"appType":"shop","shop":{"branch":["read"],"busy":["read"]}}`, after: `{}`,
			existing: []documentWrite{reads, second}, changes: []documentWrite{reads.asDelete(), second.asDelete()},
		}}
	default: // leaves, and keeps a claim that the triggers do not manage
		return []burstUser{{
			uid: uid, before: `{"appType":"shop","shop":{"busy":["read"]},"tier":"gold"}`, after: `{"tier":"gold"}`,
			existing: []documentWrite{reads}, changes: []documentWrite{reads.asDelete()},
		}}
	}
}

func newRevokedUser(i int) burstUser {
	uid := fmt.Sprint("quiet-", i)
	doc := newMembership(uid, uid, "quiet", "buy")
	return burstUser{
		uid: uid, before: `{"appType":"shop","shop":{"quiet":["buy"]}}`, after: `{}`,
		existing: []documentWrite{doc}, changes: []documentWrite{doc.asDelete()}, revoked: true,
	}
}

// commit writes, for each batch of users, one commit for each selector.
func (users burstUsers) commit(ctx context.Context, db *firestore.Client, selectors ...func(burstUser) []documentWrite) error {
	for group := range slices.Chunk(users, usersPerBatch) {
		for _, selectWrites := range selectors {
			var writes []documentWrite
			for _, user := range group {
				writes = append(writes, selectWrites(user)...)
			}
			if err := commitWrites(ctx, db, writes); err != nil {
				return fmt.Errorf("write the burst's documents: %w", err)
			}
		}
	}
	return nil
}

func commitWrites(ctx context.Context, db *firestore.Client, writes []documentWrite) error {
	return db.RunTransaction(ctx, func(_ context.Context, tx *firestore.Transaction) (err error) {
		for _, w := range writes {
			if w.data == nil {
				err = tx.Delete(db.Doc(w.path))
			} else {
				err = tx.Set(db.Doc(w.path), w.data)
			}
			if err != nil {
				break
			}
		}
		return err
	})
}

// account is a user as Auth's REST API has it.
type account struct {
	UID    string `json:"localId"`
	Claims string `json:"customAttributes"`
}

func (users burstUsers) createAccounts(ctx context.Context, emu *emulator.Fleet) error {
	for group := range slices.Chunk(users, usersPerBatch) {
		var accounts []account
		for _, user := range group {
			accounts = append(accounts, account{user.uid, user.before})
		}
		request, err := json.Marshal(map[string][]account{"users": accounts})
		if err != nil {
			return err
		}
		if _, err := callAuth(ctx, emu, "accounts:batchCreate", string(request)); err != nil {
			return err
		}
	}
	return nil
}

// countCorrect counts the users whose claims in the Auth emulator are the expected ones.
func (users burstUsers) countCorrect(ctx context.Context, emu *emulator.Fleet) (correct int, err error) {
	body, err := callAuth(ctx, emu, "accounts:query", "{}")
	if err != nil {
		return 0, err
	}
	var response struct{ UserInfo []account }
	if err := json.Unmarshal(body, &response); err != nil {
		return 0, err
	}
	stored := map[string]string{}
	for _, a := range response.UserInfo {
		stored[a.UID] = a.Claims
	}
	for _, user := range users {
		var actual, expected any
		if json.Unmarshal([]byte(stored[user.uid]), &actual) == nil && json.Unmarshal([]byte(user.after), &expected) == nil && reflect.DeepEqual(actual, expected) {
			correct++
		}
	}
	return correct, nil
}
