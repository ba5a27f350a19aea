package functions

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/fnguard/fnguard"
	"github.com/fnguard/fnguard/callable"
	"github.com/fnguard/fnguard/limiter"
)

func init() {
	fnguard.Callable("createOrder", createOrder, fnguard.Options{
		Limits: []fnguard.Limit{fnguard.ByUser(limiter.PerMinute(30))},
	})
}

const (
	maxOrderItems = 100
	maxQuantity   = 10_000
	maxSKUBytes   = 64
)

type cart struct {
	Items []orderItem `json:"items"`
}

type orderItem struct {
	SKU      string `json:"sku"      firestore:"sku"`
	Quantity int    `json:"quantity" firestore:"quantity"`
}

// order is the document orders/{id}.
type order struct {
	UID       string      `firestore:"uid"`
	Items     []orderItem `firestore:"items"`
	CreatedAt time.Time   `firestore:"createdAt,serverTimestamp"`
}

type receipt struct {
	OrderID string `json:"orderId"`
}

func createOrder(ctx context.Context, req callable.Request[cart]) (receipt, error) {
	if err := req.Data.validate(); err != nil {
		return receipt{}, err
	}
	db, err := fnguard.Firestore(ctx)
	if err != nil {
		return receipt{}, err
	}
	// Set, not Create: the client retries a write whose response was lost.
	doc := db.Collection("orders").NewDoc()
	if _, err := doc.Set(ctx, order{UID: req.User.UID, Items: req.Data.Items}); err != nil {
		return receipt{}, fmt.Errorf("write the order: %w", err)
	}
	return receipt{OrderID: doc.ID}, nil
}

func (c cart) validate() error {
	if len(c.Items) == 0 || len(c.Items) > maxOrderItems {
		return callable.Errorf(callable.InvalidArgument, "items must have 1 to %d entries", maxOrderItems)
	}
	for i, item := range c.Items {
		if strings.TrimSpace(item.SKU) == "" || len(item.SKU) > maxSKUBytes {
			return callable.Errorf(callable.InvalidArgument, "items[%d].sku must have 1 to %d bytes", i, maxSKUBytes)
		}
		if item.Quantity < 1 || item.Quantity > maxQuantity {
			return callable.Errorf(callable.InvalidArgument, "items[%d].quantity must be from 1 to %d", i, maxQuantity)
		}
	}
	return nil
}
