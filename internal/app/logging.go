package app

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/redis/go-redis/v9"

	"github.com/fnguard/fnguard/internal/sampled"
)

// setDefaultLoggers routes the output of log, slog and go-redis through the
// instance's logger, for the whole process.
func (in *Instance) setDefaultLoggers() {
	slog.SetDefault(in.Logger)
	redis.SetLogger(&redisLogger{logger: in.Logger})
}

// redisLogger is sampled because go-redis logs every failed dial.
type redisLogger struct {
	logger *slog.Logger
	log    sampled.Log
}

func (l *redisLogger) Printf(ctx context.Context, format string, args ...any) {
	l.log.Write(ctx, l.logger, slog.LevelWarn, "redis client", slog.String("detail", fmt.Sprintf(format, args...)))
}
