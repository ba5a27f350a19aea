package main

import (
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fnguard/fnguard/bench/harness"
	"github.com/fnguard/fnguard/internal/tooling/services"
)

func init() {
	suites["callable"] = withServers(benchCallable)
	suites["callable-matrix"] = withServers(benchCallableMatrix)
	suites["callable-bodies"] = withServers(benchCallableBodies)
	suites["cold-start"] = withServers(benchColdStart)
}

const pongResponse = `{"result":{"pong":true}}`

// callableFixture holds the commands of the three servers, and their Redis server.
type callableFixture struct {
	*harness.Bench
	fnguard, empty, node []string
	redis                *redisServer
}

func withServers(suite func(context.Context, callableFixture) error) func(context.Context, *harness.Bench) error {
	return func(ctx context.Context, b *harness.Bench) error {
		dir, err := os.MkdirTemp("", "fnguard-bench")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		commands := [][]string{{"go", "build", "-o", dir, "./servers/limited", "./servers/empty"}}
		if _, err := os.Stat("node_modules"); err != nil {
			commands = append(commands, []string{"npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"})
		}
		for _, command := range commands {
			if out, err := exec.CommandContext(ctx, command[0], command[1:]...).CombinedOutput(); err != nil {
				return fmt.Errorf("%v: %w\n%s", command, err, out)
			}
		}
		redis, err := startRedis(ctx)
		if err != nil {
			return err
		}
		defer redis.close()
		return suite(ctx, callableFixture{
			Bench: b, redis: redis, node: []string{"node", "servers/limited.js"},
			fnguard: []string{filepath.Join(dir, "limited")}, empty: []string{filepath.Join(dir, "empty")},
		})
	}
}

// A serverCase is a server, its requests and a substring expected in each response.
type serverCase struct {
	name         string
	command      []string
	env          []string
	requests     [][]byte
	expectedBody string
}

func (f callableFixture) startServer(ctx context.Context, c serverCase) (*functionServer, error) {
	return startFunction(ctx, c.command, append(c.env, "REDIS_HOST="+f.redis.Addr)...)
}

func (f callableFixture) compareServers(ctx context.Context, title string, callerCount int, cases ...serverCase) ([]harness.Result, error) {
	var candidates []harness.Candidate
	for _, c := range cases {
		server, err := f.startServer(ctx, c)
		if err != nil {
			return nil, err
		}
		defer server.close()
		candidates = append(candidates, harness.Candidate{Name: c.name, ServerCPU: server.readCPUTime, Call: func(_ context.Context, n int) error {
			return server.send(c.requests[n%len(c.requests)], c.expectedBody)
		}})
	}
	return f.Compare(ctx, title, callerCount, candidates...)
}

// buildRequests returns one request from each of clientCount addresses.
func buildRequests(clientCount int, data string, headers ...string) [][]byte {
	body := `{"data":` + data + `}`
	requests := make([][]byte, clientCount)
	for i := range requests {
		requests[i] = fmt.Appendf(nil, "POST / HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"+
			"X-Forwarded-For: 127.%d.%d.%d\r\n%sContent-Length: %d\r\n\r\n%s",
			i>>16, i>>8&255, i&255, strings.Join(append(headers, ""), "\r\n"), len(body), body)
	}
	return requests
}

func (f callableFixture) newPeerCases(requests [][]byte) []serverCase {
	return []serverCase{
		{name: "fnguard", command: f.fnguard, requests: requests, expectedBody: pongResponse},
		{name: "empty Go handler", command: f.empty, requests: requests, expectedBody: pongResponse},
		{name: "Node with rate-limiter-flexible", command: f.node, requests: requests, expectedBody: pongResponse},
	}
}

func benchCallable(ctx context.Context, f callableFixture) error {
	encode := base64.RawURLEncoding.EncodeToString
	token := encode([]byte(`{"alg":"none"}`)) + "." + encode(fmt.Appendf(nil,
		`{"iss":"https://securetoken.google.com/demo-bench","aud":"demo-bench","sub":"alice","exp":%d}`, time.Now().Unix()+3600)) + "."
	oneClient := buildRequests(1, "null")
	results, err := f.compareServers(ctx, "limited callable over HTTP; keys: 1", 80, append(f.newPeerCases(oneClient),
		serverCase{name: "empty Go function, in the framework", command: f.empty, env: []string{"FUNCTION_TARGET=framework"}, requests: oneClient, expectedBody: pongResponse},
		serverCase{
			name: "fnguard, with cached tokens", command: f.fnguard, expectedBody: pongResponse,
			env:      []string{"FUNCTION_TARGET=signedIn", "FIREBASE_AUTH_EMULATOR_HOST=127.0.0.1:1"}, // never dialled
			requests: buildRequests(1, "null", "Authorization: Bearer "+token, "X-Firebase-AppCheck: local"),
		},
		serverCase{name: "fnguard, rejecting an exhausted key", command: f.fnguard, env: []string{"FUNCTION_TARGET=ping"}, requests: oneClient, expectedBody: `{"`},
	)...)
	if err != nil {
		return err
	}
	harness.ReportMinimum("ratio to Node", results[0].Rate/results[2].Rate, 10)
	harness.ReportMinimum("ratio to an empty Go handler", results[0].Rate/results[1].Rate, 0.7)
	harness.ReportMinimum("ratio to an empty Go function", results[0].Rate/results[3].Rate, 0.7)
	return nil
}

func benchCallableMatrix(ctx context.Context, f callableFixture) error {
	for _, size := range []struct{ callerCount, keyCount int }{{1, 1}, {80, 10_000}, {80, 1_000_000}, {1000, 10_000}} {
		title := fmt.Sprintf("limited callable over HTTP; keys: %d", size.keyCount)
		cases := f.newPeerCases(buildRequests(size.keyCount, "null"))
		if _, err := f.compareServers(ctx, title, size.callerCount, cases...); err != nil {
			return err
		}
	}
	return nil
}

func benchCallableBodies(ctx context.Context, f callableFixture) error {
	for _, kind := range []struct{ name, quantity string }{
		{"plain", `2`},
		{"Android's wrapped", `{"@type":"type.googleapis.com/google.protobuf.Int64Value","value":"2"}`},
	} {
		item := `{"sku":"A1","quantity":` + kind.quantity + `}`
		newBodyCase := func(name string, command []string, kilobytes int) serverCase {
			items := strings.Join(slices.Repeat([]string{item}, kilobytes*1000/(len(item)+1)), ",")
			return serverCase{name: fmt.Sprintf("%s, %d KB", name, kilobytes), command: command, requests: buildRequests(1, `{"items":[`+items+`]}`), expectedBody: pongResponse}
		}
		results, err := f.compareServers(ctx, "callable bodies with "+kind.name+" integers", 1,
			newBodyCase("fnguard", f.fnguard, 50), newBodyCase("fnguard", f.fnguard, 500), newBodyCase("Node", f.node, 500))
		if err != nil {
			return err
		}
		harness.ReportMaximum("time for each byte at 500 KB, against 50 KB", results[0].Rate/results[1].Rate/10, 1.3)
	}
	return nil
}

func benchColdStart(ctx context.Context, f callableFixture) error {
	firestore, err := services.StartFirestore(ctx, services.FirestoreOptions{})
	if err != nil {
		return err
	}
	defer firestore.Close()
	cases := f.newPeerCases(buildRequests(1, "null"))
	withFailover := cases[0]
	withFailover.name, withFailover.env = "fnguard, with Firestore behind Redis", []string{"FIRESTORE_EMULATOR_HOST=" + firestore.Addr}
	cases = append(cases, withFailover)

	durations, peaksMB := make([][]time.Duration, len(cases)), make([][]float64, len(cases))
	for range f.Rounds {
		for i, c := range cases {
			elapsed, peakMB, err := f.measureColdStart(ctx, c, 1)
			if err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			durations[i], peaksMB[i] = append(durations[i], elapsed), append(peaksMB[i], peakMB)
		}
	}
	fmt.Println("\nfrom starting the process to its first response, and peak memory")
	for i, c := range cases {
		roundDuration := func(d time.Duration) time.Duration { return d.Round(100 * time.Microsecond) }
		fmt.Printf("  %-38s %8v (%v to %v) %6.1f MB\n", c.name,
			roundDuration(harness.Median(durations[i])), roundDuration(slices.Min(durations[i])), roundDuration(slices.Max(durations[i])), harness.Median(peaksMB[i]))
	}
	harness.ReportMaximum("ratio to Node's time", float64(harness.Median(durations[0]))/float64(harness.Median(durations[2])), 0.1)
	harness.ReportMaximum("MB when idle, with Firestore", harness.Median(peaksMB[3]), 40)

	const handlerDelay = 3 * time.Second
	withFailover.requests = buildRequests(1000, fmt.Sprintf(`{"delay":%d}`, handlerDelay))
	elapsed, peakMB, err := f.measureColdStart(ctx, withFailover, 1000)
	if err == nil && elapsed >= 2*handlerDelay {
		err = fmt.Errorf("1,000 requests took %v; expected under %v, or they were not all in flight at once", elapsed, 2*handlerDelay)
	}
	if err != nil {
		return err
	}
	harness.ReportMaximum("MB with 1,000 requests in flight", peakMB, 128)
	return nil
}

// measureColdStart starts a server and sends it requestCount concurrent requests.
func (f callableFixture) measureColdStart(ctx context.Context, c serverCase, requestCount int) (elapsed time.Duration, peakMB float64, err error) {
	start := time.Now()
	server, err := f.startServer(ctx, c)
	if err != nil {
		return 0, 0, err
	}
	defer server.close()
	var calls errgroup.Group
	for _, request := range c.requests[:requestCount] {
		calls.Go(func() error { return server.send(request, c.expectedBody) })
	}
	if err := calls.Wait(); err != nil {
		return 0, 0, err
	}
	elapsed = time.Since(start)
	peakMB, err = server.readPeakMB()
	return elapsed, peakMB, err
}
