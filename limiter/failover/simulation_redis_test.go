package failover_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	lua "github.com/yuin/gopher-lua"
)

// simulatedRedis is the data of one server, and the commands that the scripts use.
type simulatedRedis struct {
	schedule      *schedule
	clockOffset   time.Duration
	replicationID int
	values        map[string]redisValue
}

type redisValue struct {
	data    string
	expires int64 // in Unix milliseconds
}

func (r *simulatedRedis) reset(s *schedule, random *rand.Rand) {
	*r = simulatedRedis{schedule: s, clockOffset: chooseClockOffset(random), values: map[string]redisValue{}}
}

// scheduleDataLoss schedules a flush, or the promotion of a replica that is empty or lags.
func (r *simulatedRedis) scheduleDataLoss(random *rand.Rand, duration time.Duration) {
	at, lag, kind := randomDuration(random, duration), randomDuration(random, r.schedule.window), pick(random, "flush", "restart", "promotion")
	clockOffset, replica := chooseClockOffset(random), map[string]redisValue{}
	if kind == "promotion" && lag < at {
		time.AfterFunc(at-lag, func() {
			r.schedule.mu.Lock()
			defer r.schedule.mu.Unlock()
			replica = maps.Clone(r.values)
		})
	}
	time.AfterFunc(at, func() {
		r.schedule.mu.Lock()
		defer r.schedule.mu.Unlock()
		r.values, r.schedule.losses = replica, append(r.schedule.losses, r.schedule.getElapsed())
		if kind != "flush" {
			r.replicationID++
		}
		switch kind {
		case "restart":
			r.clockOffset = clockOffset
		case "promotion": // no failover is quicker than epoch.lua's VERIFY_INTERVAL
			r.clockOffset += 10 * time.Millisecond
		}
	})
}

func (r *simulatedRedis) getValue(key string) (redisValue, bool) {
	value := r.values[key]
	return value, value.expires >= getClock(r.clockOffset).UnixMilli()
}

// executeCommand is redis.call.
func (r *simulatedRedis) executeCommand(state *lua.LState) int {
	now, reply := getClock(r.clockOffset), lua.LValue(lua.LTrue)
	switch key := state.ToString(2); state.ToString(1) {
	case "TIME":
		list := state.CreateTable(2, 0)
		list.Append(lua.LNumber(now.Unix()))
		list.Append(lua.LNumber(now.Nanosecond() / 1000))
		reply = list
	case "INFO":
		reply = lua.LString("master_replid:" + strconv.Itoa(r.replicationID))
	case "MGET":
		list := state.CreateTable(state.GetTop(), 0)
		for i := 2; i <= state.GetTop(); i++ {
			list.RawSetInt(i-1, lua.LFalse)
			if value, ok := r.getValue(state.ToString(i)); ok {
				list.RawSetInt(i-1, lua.LString(value.data))
			}
		}
		reply = list
	case "SET":
		n, _ := strconv.ParseInt(state.ToString(5), 10, 64)
		expires := map[string]int64{"PXAT": n, "EX": now.UnixMilli() + 1000*n, "KEEPTTL": r.values[key].expires}[state.ToString(4)]
		r.values[key] = redisValue{state.ToString(3), expires}
	case "SETRANGE":
		value, offset, data := r.values[key], state.ToInt(3), state.ToString(4)
		r.values[key] = redisValue{value.data[:offset] + data + value.data[offset+len(data):], value.expires}
	case "DEL":
		delete(r.values, key)
	default:
		state.RaiseError("the simulation has no command %s", state.ToString(1))
	}
	state.Push(reply)
	return 1
}

// An interpreter runs the real scripts for one schedule at a time. It is a hook of
// a go-redis client that never connects.
type interpreter struct {
	client  shardedClient
	state   *lua.LState
	scripts map[string]*lua.LFunction // by hash
	redis   *simulatedRedis
}

// shardedClient turns batching off. A batch wakes its callers at the same instant,
// in an order that the seed does not determine.
type shardedClient struct{ *redis.Client }

func (shardedClient) ForEachShard(context.Context, func(context.Context, *redis.Client) error) error {
	return nil
}

func newInterpreter(t *testing.T) *interpreter {
	in := &interpreter{client: shardedClient{redis.NewClient(&redis.Options{})}, state: lua.NewState(), scripts: map[string]*lua.LFunction{}}
	t.Cleanup(func() { in.client.Close() })
	in.client.AddHook(in)
	call := func(state *lua.LState) int { return in.redis.executeCommand(state) }
	in.state.SetGlobal("redis", in.state.SetFuncs(in.state.NewTable(), map[string]lua.LGFunction{"call": call, "pcall": call}))
	in.state.SetGlobal("struct", in.state.SetFuncs(in.state.NewTable(), map[string]lua.LGFunction{"pack": packStruct, "unpack": unpackStruct}))
	return in
}

func (*interpreter) DialHook(redis.DialHook) redis.DialHook { return nil }

func (in *interpreter) ProcessHook(redis.ProcessHook) redis.ProcessHook { return in.processCommand }

func (in *interpreter) ProcessPipelineHook(redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error { return in.processCommand(ctx, cmds[0]) }
}

func (in *interpreter) processCommand(ctx context.Context, cmd redis.Cmder) error {
	server, args := in.redis, cmd.Args()
	if cmd.Name() == "set" {
		return server.schedule.network.exchange(ctx, toRedis, 4, func() {
			server.schedule.mu.Lock()
			defer server.schedule.mu.Unlock()
			if _, exists := server.getValue(args[1].(string)); !exists {
				server.values[args[1].(string)] = redisValue{expires: getClock(server.clockOffset).Add(5 * time.Second).UnixMilli()}
				cmd.(*redis.BoolCmd).SetVal(true)
			}
		})
	}
	script, hash, err := in.findScript(cmd.Name(), args)
	if err != nil || cmd.Name() == "script" {
		return err
	}
	return server.schedule.network.exchange(ctx, toRedis, uint64(hash[0])+uint64(len(args)), func() {
		cmd.(interface{ SetVal(any) }).SetVal(in.runScript(script, args))
		if delay := server.schedule.network.getDuplicateDelay(); delay > 0 {
			time.AfterFunc(delay, func() { in.runScript(script, args) })
		}
	})
}

func (in *interpreter) findScript(command string, args []any) (script *lua.LFunction, hash string, err error) {
	in.redis.schedule.mu.Lock()
	defer in.redis.schedule.mu.Unlock()
	if hash = args[1].(string); command != "evalsha" {
		source := map[bool]any{true: args[len(args)-1], false: args[1]}[command == "script"].(string)
		if hash = redis.NewScript(source).Hash(); in.scripts[hash] == nil {
			in.scripts[hash], err = in.state.LoadString(source)
		}
	}
	if err == nil && in.scripts[hash] == nil {
		err = redis.ErrNoScript
	}
	return in.scripts[hash], hash, err
}

func (in *interpreter) runScript(script *lua.LFunction, args []any) any {
	in.redis.schedule.mu.Lock()
	defer in.redis.schedule.mu.Unlock()
	keyCount := args[2].(int)
	in.state.SetGlobal("KEYS", in.convertArguments(args[3:3+keyCount]))
	in.state.SetGlobal("ARGV", in.convertArguments(args[3+keyCount:]))
	if err := in.state.CallByParam(lua.P{Fn: script, NRet: 1, Protect: true}); err != nil {
		in.redis.schedule.reportViolation("a script failed: %v", err)
		return nil
	}
	defer in.state.Pop(1)
	return convertReply(in.state.Get(-1))
}

func (in *interpreter) convertArguments(args []any) *lua.LTable {
	list := in.state.CreateTable(len(args), 0)
	for _, arg := range args {
		switch arg := arg.(type) {
		case *string:
			list.Append(lua.LString(*arg))
		case []byte:
			list.Append(lua.LString(arg))
		default:
			list.Append(lua.LString(fmt.Sprint(arg)))
		}
	}
	return list
}

func convertReply(value lua.LValue) any {
	switch value := value.(type) {
	case lua.LString:
		return string(value)
	case lua.LNumber:
		return int64(value)
	case *lua.LTable:
		list := make([]any, value.Len())
		for i := range list {
			list[i] = convertReply(value.RawGetInt(i + 1))
		}
		return list
	}
	return nil
}

// packStruct and unpackStruct replace struct.lua's versions, which are slow.
func packStruct(state *lua.LState) int {
	var data []byte
	for i, code := range strings.TrimPrefix(state.ToString(1), "<") {
		if value := float64(state.CheckNumber(i + 2)); code == 'B' {
			data = append(data, byte(value))
		} else {
			data = binary.LittleEndian.AppendUint64(data, math.Float64bits(value))
		}
	}
	state.Push(lua.LString(data))
	return 1
}

func unpackStruct(state *lua.LState) int {
	format, data, offset := state.ToString(1), state.ToString(2), state.OptInt(3, 1)-1
	for _, code := range format[1:] {
		if code == 'B' {
			state.Push(lua.LNumber(data[offset]))
			offset++
		} else {
			state.Push(lua.LNumber(math.Float64frombits(binary.LittleEndian.Uint64([]byte(data[offset : offset+8])))))
			offset += 8
		}
	}
	state.Push(lua.LNumber(offset + 1))
	return len(format)
}
