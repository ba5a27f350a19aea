package main

import (
	"context"
	"time"

	"github.com/fnguard/fnguard/cmd/fnguard/internal/drill"
)

type triggerBurstCmd struct {
	drillFlags

	Users       int           `default:"5000" help:"Documents to create in users."`
	Memberships int           `default:"10000" help:"Documents to change in customerUsers."`
	Quota       int           `default:"50" help:"Writes a second that Auth accepts. Production's quota is 10."`
	Clock       float64       `default:"5" help:"How many times faster than production Eventarc's delays run."`
	Outage      time.Duration `default:"15s" help:"How long Auth is down."`
	Compare     bool          `default:"true" negatable:"" help:"Repeat the burst with the breaker and pacing off."`
}

func (c *triggerBurstCmd) Run(ctx context.Context) error {
	return printReport(drill.RunTriggerBurst(ctx, c.newSetup(), drill.BurstOptions{
		Users: c.Users, Memberships: c.Memberships, Quota: c.Quota, Clock: c.Clock, Outage: c.Outage, Compare: c.Compare,
	}))
}
