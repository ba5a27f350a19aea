package main

import (
	"context"

	"github.com/fnguard/fnguard/cmd/fnguard/internal/drill"
)

type scrapeCmd struct {
	Users int    `default:"1000" help:"Ordinary users to simulate for a week."`
	Seed  uint64 `default:"1" help:"Seed of the simulated traffic."`
}

func (c *scrapeCmd) Run(ctx context.Context) error {
	return printReport(drill.RunScrape(ctx, drillFlags{}.newSetup(), drill.ScrapeOptions{Users: c.Users, Seed: c.Seed}))
}
