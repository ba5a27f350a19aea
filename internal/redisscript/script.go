// Package redisscript assembles Lua scripts, runs them at most once, and limits
// the duration of Redis commands.
//
// By default go-redis resends a command whose reply is lost, and a script that
// counts would then count twice. A Script is never resent, however the client is
// configured.
package redisscript

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// A Script is Lua source that Redis caches by its hash.
type Script struct {
	source, hash string
}

// New returns the script that declares each constant as a local variable and
// then runs the sources in order. The constants are sorted by name, so that the
// hash is the same on every instance.
func New(constants map[string]int64, sources ...string) *Script {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(constants)) {
		parts = append(parts, fmt.Sprintf("local %s = %d", name, constants[name]))
	}
	source := strings.Join(append(parts, sources...), "\n")
	return &Script{source: source, hash: redis.NewScript(source).Hash()}
}

// Run runs the script. It sends the source only if the server has not cached it.
func (s *Script) Run(ctx context.Context, client redis.UniversalClient, keys []string, args ...any) *redis.Cmd {
	cmd := sendCommand(ctx, client, "evalsha", s.hash, keys, args)
	if err := cmd.Err(); err != nil && redis.HasErrorPrefix(err, "NOSCRIPT") {
		return sendCommand(ctx, client, "eval", s.source, keys, args)
	}
	return cmd
}

func sendCommand(ctx context.Context, client redis.UniversalClient, command, script string, keys []string, args []any) *redis.Cmd {
	commandArgs := append(make([]any, 0, 3+len(keys)+len(args)), command, script, len(keys))
	for i := range keys {
		commandArgs = append(commandArgs, &keys[i]) // unlike a string, a pointer converts to an interface without allocating
	}
	cmd := redis.NewCmd(ctx, append(commandArgs, args...)...)
	if len(keys) > 0 {
		cmd.SetFirstKeyPos(3)
	}
	_ = client.Process(ctx, noRetryCmd{cmd}) // cmd holds the error
	return cmd
}

type noRetryCmd struct{ *redis.Cmd }

func (noRetryCmd) NoRetry() bool { return true }
