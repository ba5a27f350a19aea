package drill

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/fnguard/fnguard/emulator"
	"github.com/fnguard/fnguard/internal/firestoredb"
)

// A target is a callable and the parameters for calling it.
type target struct {
	function string
	// limit is the number of calls that one caller may make in a minute.
	limit              int
	needsSignIn, admin bool
	isExact, isCustom  bool
	data               func() string
	// countEffects, if set, counts the side effects of admitted calls.
	countEffects func(context.Context, *emulator.Fleet) (int, error)
	effects      string
}

// getRedisShare returns the part of the limit that only Redis may admit; see docs/outages.md.
func (t target) getRedisShare() int {
	if t.isExact {
		return 0
	}
	return t.limit / 4
}

// The reference app's callables.
var (
	ping = target{function: "ping", limit: 30, data: func() string { return "null" }}

	createOrder = target{
		function: "createOrder", limit: 30, needsSignIn: true,
		data:    func() string { return `{"items": [{"sku": "A1", "quantity": 2}]}` },
		effects: "orders in Firestore", countEffects: countOrders,
	}
	createAuthUser = target{
		function: "createAuthUser", limit: 10, isExact: true, needsSignIn: true, admin: true,
		data: func() string {
			return fmt.Sprintf(`{"email": "%s@example.com", "password": "correct horse"}`, newRandomID())
		},
		effects: "new users in Auth", countEffects: countNewUsers,
	}
)

func countOrders(ctx context.Context, emu *emulator.Fleet) (int, error) {
	db, err := firestoredb.ConnectEmulator(ctx, emu.Backends().Firestore.Addr, emu.Project())
	if err != nil {
		return 0, err
	}
	defer db.Close()
	orders, err := db.Collection("orders").Documents(ctx).GetAll()
	return len(orders), err
}

// countNewUsers excludes the calling admin.
func countNewUsers(ctx context.Context, emu *emulator.Fleet) (int, error) {
	body, err := callAuth(ctx, emu, "accounts:query", `{"returnUserInfo": false}`)
	if err != nil {
		return 0, err
	}
	var users struct {
		RecordsCount int `json:"recordsCount,string"`
	}
	err = json.Unmarshal(body, &users)
	return users.RecordsCount - 1, err
}
