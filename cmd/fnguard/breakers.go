package main

import (
	"context"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/alecthomas/kong"

	"github.com/fnguard/fnguard/breaker"
)

type breakersCmd struct {
	List  breakersListCmd  `cmd:"" help:"List the breakers."`
	Open  breakersOpenCmd  `cmd:"" help:"Make a breaker reject every call until it is reset."`
	Reset breakersResetCmd `cmd:"" help:"Close a breaker."`
}

type breakerArgs struct {
	consoleFlags

	Name string `arg:"" help:"The breaker, such as firebase-auth."`
}

type (
	breakersListCmd  struct{ consoleFlags }
	breakersOpenCmd  struct{ breakerArgs }
	breakersResetCmd struct{ breakerArgs }
)

func (c *breakersListCmd) Run(ctx context.Context, cli *kong.Context) error {
	client, err := c.connect(ctx)
	if err != nil {
		return err
	}
	list, err := client.ListBreakers(ctx)
	return printBreakers(cli.Stdout, list, err)
}

func (c *breakersOpenCmd) Run(ctx context.Context, cli *kong.Context) error {
	client, err := c.connect(ctx)
	if err != nil {
		return err
	}
	list, err := client.OpenBreaker(ctx, c.Name)
	return printBreakers(cli.Stdout, list, err)
}

func (c *breakersResetCmd) Run(ctx context.Context, cli *kong.Context) error {
	client, err := c.connect(ctx)
	if err != nil {
		return err
	}
	list, err := client.ResetBreaker(ctx, c.Name)
	return printBreakers(cli.Stdout, list, err)
}

func printBreakers(out io.Writer, list []breaker.Status, err error) error {
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "NAME\tSTATE\tFAILURES\tSUCCESSES\tNEXT PROBE")
	for _, b := range list {
		next := "-"
		if b.Forced {
			next = "none: forced open"
		} else if !b.NextAttempt.IsZero() {
			next = b.NextAttempt.Local().Format(time.TimeOnly)
		}
		fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%s\n", b.Name, b.State, b.Failures, b.Successes, next)
	}
	return table.Flush()
}
