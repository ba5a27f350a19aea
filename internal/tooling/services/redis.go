package services

import (
	"context"
	"os/exec"
	"syscall"

	"github.com/fnguard/fnguard/internal/tooling/process"
)

// RedisOptions configure StartRedis.
type RedisOptions struct {
	// Addr is where to listen. Empty means a free loopback port.
	Addr string
	// Program is redis-server unless set, for example to valkey-server.
	Program string
	// Args are added to its command line.
	Args []string
}

// Redis is a Redis server without persistence, which can be made to fail.
// Its methods must not be called concurrently.
type Redis struct {
	*Server

	path string
	args []string
}

// StartRedis starts a server and waits until it listens.
func StartRedis(ctx context.Context, opts RedisOptions) (*Redis, error) {
	if opts.Program == "" {
		opts.Program = "redis-server"
	}
	path, err := LookTool(opts.Program)
	if err != nil {
		return nil, err
	}
	server, err := newServer(opts.Addr)
	if err != nil {
		return nil, err
	}
	host, port := server.splitAddr()
	args := append([]string{"--bind", host, "--port", port, "--save", ""}, opts.Args...)
	r := &Redis{Server: server, path: path, args: args}
	if err := r.Restart(ctx); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Restart kills the server if it runs, and starts an empty one at the same address.
func (r *Redis) Restart(ctx context.Context) error {
	if r.proc != nil {
		r.Kill()
	}
	return r.launch(ctx, exec.Command(r.path, r.args...), func() bool { return process.Listening(r.Addr) })
}

// Kill crashes the server: its data is lost and its port refuses connections.
func (r *Redis) Kill() { r.proc.Kill() }

// Pause suspends the server: its port accepts connections, but nothing responds.
func (r *Redis) Pause() { r.proc.Signal(syscall.SIGSTOP) }

// Resume undoes Pause.
func (r *Redis) Resume() { r.proc.Signal(syscall.SIGCONT) }
