package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/fnguard/fnguard/internal/tooling/process"
)

// A functionServer is a process that serves callable requests on loopback.
type functionServer struct {
	cmd       *exec.Cmd
	addr      string
	idleConns chan *bufio.ReadWriter
	ctx       context.Context
	stop      context.CancelFunc
}

// startFunction returns once the command listens.
func startFunction(ctx context.Context, command []string, env ...string) (*functionServer, error) {
	addr, err := process.FreeAddr()
	if err != nil {
		return nil, err
	}
	s := &functionServer{addr: addr, idleConns: make(chan *bufio.ReadWriter, 1000)}
	_, port, _ := net.SplitHostPort(s.addr)

	s.ctx, s.stop = context.WithCancel(ctx)
	s.cmd = exec.CommandContext(s.ctx, command[0], command[1:]...)
	s.cmd.Env = append([]string{
		"PORT=" + port, "GOOGLE_CLOUD_PROJECT=demo-bench", "FUNCTION_TARGET=limited",
		"NODE_ENV=production", "METADATA_SERVER_DETECTION=none",
	}, env...)
	if err := s.cmd.Start(); err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(time.Millisecond) {
		conn, err := s.dial()
		if err == nil {
			s.idleConns <- conn
			return s, nil
		}
		if time.Now().After(deadline) {
			s.close()
			return nil, fmt.Errorf("%v is not listening on %s: %w", command, addr, err)
		}
	}
}

func (s *functionServer) close() {
	s.stop()
	_ = s.cmd.Wait()
}

func (s *functionServer) dial() (*bufio.ReadWriter, error) {
	conn, err := net.Dial("tcp", s.addr)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(s.ctx, func() { _ = conn.Close() })
	return bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriter(conn)), nil
}

// send makes one request and checks that the body contains expectedBody. It avoids
// net/http's client, whose overhead would hide the difference between the faster servers.
func (s *functionServer) send(request []byte, expectedBody string) (err error) {
	var conn *bufio.ReadWriter
	select {
	case conn = <-s.idleConns:
	default:
		if conn, err = s.dial(); err != nil {
			return err
		}
	}
	_, _ = conn.Write(request) // Flush reports a failure
	if err := conn.Flush(); err != nil {
		return err
	}
	length := 0
	for {
		line, err := conn.ReadSlice('\n')
		if err != nil {
			return err
		}
		if line = bytes.TrimSpace(line); len(line) == 0 {
			break
		}
		if value, ok := bytes.CutPrefix(line, []byte("Content-Length: ")); ok {
			length, _ = strconv.Atoi(string(value))
		}
	}
	body := make([]byte, length)
	if _, err := io.ReadFull(conn, body); err != nil || !bytes.Contains(body, []byte(expectedBody)) {
		return errors.Join(fmt.Errorf("the response body is %.200q; expected it to contain %q", body, expectedBody), err)
	}
	s.idleConns <- conn
	return nil
}

func (s *functionServer) readProcFile(file string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", s.cmd.Process.Pid, file))
	return string(text)
}

// readCPUTime returns the CPU time used so far, which Linux counts in hundredths of a second.
func (s *functionServer) readCPUTime() time.Duration {
	var user, system int
	if fields := strings.Fields(s.readProcFile("stat")); len(fields) > 14 {
		_, _ = fmt.Sscan(fields[13]+" "+fields[14], &user, &system)
	}
	return time.Duration(user+system) * 10 * time.Millisecond
}

// readPeakMB returns the peak resident set size.
func (s *functionServer) readPeakMB() (float64, error) {
	var kilobytes float64
	_, rest, _ := strings.Cut(s.readProcFile("status"), "VmHWM:")
	if _, err := fmt.Sscan(rest, &kilobytes); err != nil {
		return 0, fmt.Errorf("measuring memory needs Linux's /proc: %w", err)
	}
	return kilobytes / 1024, nil
}
