// Limited is the reference app, for its real size, with callables whose limits are never reached.
package main

import (
	"context"
	"time"

	"github.com/fnguard/fnguard"
	"github.com/fnguard/fnguard/callable"
	_ "github.com/fnguard/fnguard/functions"
	"github.com/fnguard/fnguard/limiter"
)

type pingRequest struct {
	Delay time.Duration `json:"delay"`
	Items []struct {
		SKU      string `json:"sku"`
		Quantity int64  `json:"quantity"`
	} `json:"items"`
}

type pongResponse struct {
	Pong bool `json:"pong"`
}

func handlePing(_ context.Context, req callable.Request[pingRequest]) (pongResponse, error) {
	time.Sleep(req.Data.Delay)
	return pongResponse{true}, nil
}

func main() {
	rule := limiter.PerMinute(1e9)
	fnguard.Callable("limited", handlePing, fnguard.Options{
		Access: fnguard.Anyone, SkipAppCheck: true, Limits: []fnguard.Limit{fnguard.ByIP(rule)},
	})
	fnguard.Callable("signedIn", handlePing, fnguard.Options{Limits: []fnguard.Limit{fnguard.ByUser(rule)}})
	fnguard.Main()
}
