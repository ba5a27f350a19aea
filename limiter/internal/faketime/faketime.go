// Package faketime lets tests set the time that real servers report, so that
// hours of a timeline run in milliseconds.
package faketime

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"cloud.google.com/go/firestore/apiv1/firestorepb"
	"github.com/redis/go-redis/v9"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/fnguard/fnguard/internal/redisscript"
)

// Redis makes scripts that are run through client see now in place of TIME. Call it
// before the client is used.
func Redis[C redis.UniversalClient](client C, now func() time.Time) C {
	hook := &redisHook{client: client, now: now}
	client.AddHook(hook)
	if cluster, ok := redis.UniversalClient(client).(*redis.ClusterClient); ok {
		cluster.OnNewNode(func(node *redis.Client) { node.AddHook(hook) }) // SCRIPT LOAD bypasses the cluster's hooks
	}
	return client
}

type redisHook struct {
	client  redis.UniversalClient
	now     func() time.Time
	scripts sync.Map // from a script's hash to its rewrittenScript
}

// A rewrittenScript takes the time as its last argument.
type rewrittenScript struct {
	*redisscript.Script
	source, hash string
}

type isRewrittenKey struct{}

func (h *redisHook) addScript(source string) rewrittenScript {
	rewritten := "local fakeTime = { 0, table.remove(ARGV) }\n" + strings.ReplaceAll(source, "redis.call('TIME')", "fakeTime")
	script := rewrittenScript{redisscript.New(nil, rewritten), rewritten, redis.NewScript(rewritten).Hash()}
	h.scripts.Store(redis.NewScript(source).Hash(), script)
	return script
}

func (h *redisHook) findScript(hash any) (rewrittenScript, bool) {
	value, _ := h.scripts.Load(hash)
	script, ok := value.(rewrittenScript)
	return script, ok
}

func (h *redisHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		args := cmd.Args()
		if cmd.Name() == "script" && len(args) == 3 {
			args[2] = h.addScript(fmt.Sprint(args[2])).source
		}
		result, ok := cmd.(interface{ SetVal(value any) })
		if !ok || !strings.HasPrefix(cmd.Name(), "eval") || ctx.Value(isRewrittenKey{}) != nil {
			return next(ctx, cmd)
		}
		script, ok := h.findScript(args[1])
		if cmd.Name() == "eval" {
			script = h.addScript(fmt.Sprint(args[1]))
		} else if !ok {
			return redis.ErrNoScript
		}
		keyCount, _ := args[2].(int)
		var keys []string
		for _, key := range args[3 : 3+keyCount] {
			name, _ := key.(*string)
			keys = append(keys, *name)
		}
		args = append(slices.Clone(args[3+keyCount:]), h.now().UnixMicro())
		value, err := script.Run(context.WithValue(ctx, isRewrittenKey{}, true), h.client, keys, args...).Result()
		result.SetVal(value)
		return err
	}
}

// ProcessPipelineHook rewrites a pipeline that runs one loaded script.
func (h *redisHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if cmds[0].Name() != "evalsha" || ctx.Value(isRewrittenKey{}) != nil {
			return next(ctx, cmds)
		}
		script, _ := h.findScript(cmds[0].Args()[1])
		for _, cmd := range cmds {
			result, _ := cmd.(*redis.Cmd)
			*result = *redis.NewCmd(ctx, slices.Concat([]any{"evalsha", script.hash}, cmd.Args()[2:], []any{h.now().UnixMicro()})...)
			result.SetFirstKeyPos(3)
		}
		return next(context.WithValue(ctx, isRewrittenKey{}, true), cmds)
	}
}

func (*redisHook) DialHook(next redis.DialHook) redis.DialHook { return next }

// Firestore makes a client see now as the time of every read.
func Firestore(now func() time.Time) grpc.DialOption {
	return grpc.WithChainStreamInterceptor(func(
		ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, opts ...grpc.CallOption,
	) (grpc.ClientStream, error) {
		stream, err := open(ctx, desc, conn, method, opts...)
		return fakeTimeStream{stream, now}, err
	})
}

type fakeTimeStream struct {
	grpc.ClientStream
	now func() time.Time
}

func (s fakeTimeStream) RecvMsg(message any) error {
	err := s.ClientStream.RecvMsg(message)
	switch response := message.(type) {
	case *firestorepb.BatchGetDocumentsResponse:
		response.ReadTime = timestamppb.New(s.now())
	case *firestorepb.RunQueryResponse:
		response.ReadTime = timestamppb.New(s.now())
	}
	return err
}
