package redisscript

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// RunPipelined runs an idempotent script once for each key, with the argument at
// the same index, and returns the integer replies.
func (s *Script) RunPipelined(ctx context.Context, client redis.UniversalClient, keys []string, args []int64) ([]int64, error) {
	if err := client.ScriptLoad(ctx, s.source).Err(); err != nil {
		return nil, err
	}
	pipeline, commands := client.Pipeline(), make([]*redis.Cmd, len(keys))
	for i := range keys {
		commands[i] = pipeline.EvalSha(ctx, s.hash, keys[i:i+1], args[i])
	}
	if _, err := pipeline.Exec(ctx); err != nil {
		return nil, err
	}
	replies := make([]int64, len(keys))
	for i, command := range commands {
		replies[i], _ = command.Val().(int64)
	}
	return replies, nil
}
