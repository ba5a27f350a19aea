// Package sampled limits the rate of repeated log messages.
package sampled

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

// interval is the minimum time between two lines with the same message.
const interval = 10 * time.Second

// A Log writes each message at most once per interval. Messages must come from
// a fixed set; variable data belongs in attributes. The zero value is ready for use.
type Log struct {
	mu       sync.Mutex
	messages map[string]messageState
}

type messageState struct {
	writtenAt  time.Time
	eventCount int
}

// Write logs the message unless it did so within interval. The attribute "count" gives
// the events since the last such line, this one included.
func (l *Log) Write(ctx context.Context, logger *slog.Logger, level slog.Level, message string, attrs ...slog.Attr) {
	if count := l.recordEvent(message); count > 0 {
		logger.LogAttrs(ctx, level, message, append(attrs, slog.Int("count", count))...)
	}
}

// recordEvent returns the count to log, or 0 if the message is suppressed.
func (l *Log) recordEvent(message string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.messages == nil {
		l.messages = map[string]messageState{}
	}
	state := l.messages[message]
	state.eventCount++
	if time.Since(state.writtenAt) < interval {
		l.messages[message] = state
		return 0
	}
	l.messages[message] = messageState{writtenAt: time.Now()}
	return state.eventCount
}
