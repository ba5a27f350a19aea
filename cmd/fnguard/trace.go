package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/fnguard/fnguard/internal/settings"
	"github.com/fnguard/fnguard/limiter/anomaly"
)

type traceCmd struct {
	Verify traceVerifyCmd `cmd:"" help:"Check a watermark against SDK_WATERMARK_SECRET, and show who fetched what and when."`
}

type traceVerifyCmd struct {
	Trace []string `arg:"" help:"The value of an X-BP-Trace header, or its whole line."`
	Local bool     `help:"Use the public secret that the emulator uses when none is set."`
}

func (c *traceVerifyCmd) Run(k *kong.Context) error {
	secret := settings.LoadWatermarkSecret(os.Getenv)
	if c.Local {
		secret = settings.LocalWatermarkSecret
	}
	if secret == "" {
		return errors.New("SDK_WATERMARK_SECRET is not set; for a trace from an emulator without one, add --local")
	}
	line := strings.Join(c.Trace, " ")
	watermark := strings.Trim(line[strings.LastIndexByte(line, ':')+1:], " \t\r\n\"',")
	trace, err := anomaly.VerifyTrace([]byte(secret), watermark)
	if err != nil {
		return err
	}
	// Quoted, since the caller chose this text and a terminal will show it.
	_, err = fmt.Fprintf(k.Stdout, "The trace is valid.\nuser      %q\ntenant    %q\nresource  %q\ntime      %s\n",
		trace.User, trace.Tenant, trace.Resource, trace.Time.Format("2006-01-02T15:04:05.000Z07:00"))
	return err
}
