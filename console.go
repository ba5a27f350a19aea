package fnguard

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/fnguard/fnguard/internal/app/console"
	"github.com/fnguard/fnguard/limiter"
	"github.com/fnguard/fnguard/limiter/anomaly"
)

// ConsoleOptions add to what every console shows: the declared limits, the
// breakers, the dead letters and the local emulator's instances.
type ConsoleOptions struct {
	// Guard adds a scraper detector's scores, tiers and quotas.
	Guard *anomaly.Guard
	// Limits adds the limits that your own code applies through [Limiter].
	Limits []ConsoleLimit
}

// A ConsoleLimit describes the keys limiter.Key(Name, By, id). Package httplimit uses the same format.
type ConsoleLimit struct {
	Name, By string
	Rules    []limiter.Rule
}

var consolePathPattern = regexp.MustCompile(`^(/[\w-]+)*$`)

// MountConsole serves the operator's page at path, and below it the endpoints
// that `fnguard limits` calls. The endpoints admit only admins, but the page must
// load before sign-in. So call MountConsole from [BuildHTTP], in a function that
// is open to [Anyone] and skips App Check.
func MountConsole(ctx context.Context, mux *http.ServeMux, path string, opts ConsoleOptions) error {
	if path = strings.TrimSuffix(path, "/"); !consolePathPattern.MatchString(path) {
		return fmt.Errorf("the console's path is %q; expected segments of letters, digits, - and _, such as /api/admin/console", path)
	}
	var limits []console.NamedLimit
	for _, limit := range opts.Limits {
		limits = append(limits, console.NamedLimit{Name: limit.Name, Limit: Limit{By: limit.By, Rules: limit.Rules}})
	}
	config, err := console.NewConfig(ctx, opts.Guard, limits)
	if err != nil {
		return err
	}
	console.Mount(mux, path, config)
	return nil
}
