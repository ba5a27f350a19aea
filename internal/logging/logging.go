// Package logging writes log/slog records as Cloud Logging's JSON, with the
// request's trace and without credentials or e-mail addresses.
package logging

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strconv"

	"github.com/GoogleCloudPlatform/functions-framework-go/funcframework"
)

// New returns a logger that writes one JSON line per record to w.
func New(w io.Writer, project string) *slog.Logger {
	json := slog.NewJSONHandler(redactor{w}, &slog.HandlerOptions{ReplaceAttr: replaceAttr})
	return slog.New(handler{root: json, project: project})
}

// BindTrace binds a logger from New to the request of ctx, so that methods that
// take no context also log its trace.
func BindTrace(ctx context.Context, logger *slog.Logger) *slog.Logger {
	h, ok := logger.Handler().(handler)
	if !ok {
		return logger
	}
	h.boundTrace = getTrace(ctx)
	return slog.New(h)
}

type trace struct{ id, span string }

func getTrace(ctx context.Context) trace {
	return trace{funcframework.TraceIDFromContext(ctx), funcframework.SpanIDFromContext(ctx)}
}

func (t trace) buildAttrs(project string) []slog.Attr {
	attrs := []slog.Attr{slog.String("logging.googleapis.com/trace", "projects/"+project+"/traces/"+t.id)}
	// The header has the span in decimal; Cloud Logging requires hexadecimal.
	if span, err := strconv.ParseUint(t.span, 10, 64); err == nil {
		attrs = append(attrs, slog.String("logging.googleapis.com/spanId", fmt.Sprintf("%016x", span)))
	}
	return attrs
}

// handler replays With and WithGroup for each record, after adding the trace:
// Cloud Logging reads it only at the top level, outside any group.
type handler struct {
	root       slog.Handler
	project    string
	boundTrace trace
	scope      func(slog.Handler) slog.Handler
}

func (h handler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.root.Enabled(ctx, level)
}

func (h handler) Handle(ctx context.Context, record slog.Record) error {
	next, t := h.root, h.boundTrace
	if t.id == "" {
		t = getTrace(ctx)
	}
	if t.id != "" {
		next = next.WithAttrs(t.buildAttrs(h.project))
	}
	return h.applyScope(next).Handle(ctx, record)
}

func (h handler) applyScope(next slog.Handler) slog.Handler {
	if h.scope == nil {
		return next
	}
	return h.scope(next)
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	outer := h
	h.scope = func(next slog.Handler) slog.Handler { return outer.applyScope(next).WithAttrs(attrs) }
	return h
}

func (h handler) WithGroup(name string) slog.Handler {
	outer := h
	h.scope = func(next slog.Handler) slog.Handler { return outer.applyScope(next).WithGroup(name) }
	return h
}

func replaceAttr(groups []string, attr slog.Attr) slog.Attr {
	if len(groups) > 0 {
		return attr
	}
	if attr.Key == slog.MessageKey {
		attr.Key = "message"
	}
	if attr.Key == slog.LevelKey {
		if level, ok := attr.Value.Any().(slog.Level); ok {
			return slog.String("severity", getSeverity(level))
		}
	}
	return attr
}

func getSeverity(level slog.Level) string {
	switch {
	case level > slog.LevelError:
		return "CRITICAL"
	case level == slog.LevelError:
		return "ERROR"
	case level >= slog.LevelWarn:
		return "WARNING"
	default:
		return "INFO"
	}
}
