package main

import (
	"context"

	"github.com/fnguard/fnguard/cmd/fnguard/internal/drill"
)

type loginCmd struct {
	drillFlags

	Instances int         `default:"4" help:"Instances to spread the attempts over."`
	Store     drill.Store `default:"redis" enum:"redis,firestore,redis-down" help:"Where to count: ${enum}."`
}

func (c *loginCmd) Run(ctx context.Context) error {
	return printReport(drill.RunLogin(ctx, c.newSetup(), drill.LoginOptions{Instances: c.Instances, Store: c.Store}))
}
