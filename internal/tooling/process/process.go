// Package process runs local servers as child processes that do not outlive
// their parent. Each child leads a process group of its own, so a signal reaches
// whatever it spawned, and Ctrl-C reaches only the parent, which then stops
// its children in order.
package process

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// pollInterval is the interval between Await's readiness checks.
const pollInterval = 5 * time.Millisecond

// Process is a running child.
type Process struct {
	cmd    *exec.Cmd
	output *tail
	exited chan struct{}
}

// Start starts cmd. Its standard output and error go to out, which may be nil,
// and their end is kept to explain an early exit.
func Start(cmd *exec.Cmd, out io.Writer) (*Process, error) {
	p := &Process{cmd: cmd, output: new(tail), exited: make(chan struct{})}
	cmd.Stdout = p.output
	if out != nil {
		cmd.Stdout = io.MultiWriter(p.output, out)
	}
	cmd.Stderr = cmd.Stdout
	cmd.SysProcAttr = newProcAttributes()
	// A grandchild that holds the output pipe must not hide the child's exit.
	cmd.WaitDelay = time.Second
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start %s: %w", p.getName(), err)
	}
	go func() {
		_ = cmd.Wait() // ExitError reports the outcome.
		p.Signal(syscall.SIGKILL)
		close(p.exited)
	}()
	return p, nil
}

// Await polls ready until it is true. If the child exits or ctx ends first, it
// kills the child and returns an error that ends with the child's last output.
func (p *Process) Await(ctx context.Context, ready func() bool) error {
	for !ready() {
		select {
		case <-p.exited:
			return p.ExitError()
		case <-ctx.Done():
			p.Kill()
			return fmt.Errorf("%s did not become ready: %w\n%s", p.getName(), context.Cause(ctx), p.output)
		case <-time.After(pollInterval):
		}
	}
	return nil
}

// PID returns the child's process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Exited is closed once the child has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// ExitError describes how the child ended. Call it only after Exited is closed.
func (p *Process) ExitError() error {
	return fmt.Errorf("%s exited: %s\n%s", p.getName(), p.cmd.ProcessState, p.output)
}

// Signal sends sig to the child and its descendants, if they still run.
func (p *Process) Signal(sig syscall.Signal) {
	select {
	case <-p.exited: // The id may belong to another process by now.
	default:
		_ = syscall.Kill(-p.PID(), sig) // It fails only if the group has exited.
	}
}

// Kill ends the child at once and waits for it.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Stop sends SIGTERM, then SIGKILL if the child is still running after gracePeriod, and waits for it.
func (p *Process) Stop(gracePeriod time.Duration) {
	p.Signal(syscall.SIGTERM)
	select {
	case <-p.exited:
	case <-time.After(gracePeriod):
		p.Kill()
	}
}

func (p *Process) getName() string { return filepath.Base(p.cmd.Path) }
