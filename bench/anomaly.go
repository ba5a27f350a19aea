package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/fnguard/fnguard/bench/harness"
	"github.com/fnguard/fnguard/limiter"
	"github.com/fnguard/fnguard/limiter/anomaly"
	"github.com/fnguard/fnguard/limiter/redisstore"
)

func init() { suites["anomaly"] = benchAnomaly }

// A workload is the traffic for a scraper detector. Each user calls once in each interval
// of the detector's clock, so that profiles have a realistic size at any call rate.
type workload struct {
	title                    string
	userCount, categoryCount int
	interval                 time.Duration
}

// benchAnomaly times the whole middleware: path, four quotas, five detectors,
// headers and watermark. It has no peer, so the baseline is the same middleware
// with no round trip for the score.
func benchAnomaly(ctx context.Context, b *harness.Bench) error {
	typical := workload{"Scraper detection, 1,000 typical users", 1000, 8, 20 * time.Second}
	for _, c := range []struct {
		workload
		callerCount int
	}{
		{typical, 1}, {typical, 80}, {typical, 1000},
		{workload{"Scraper detection, a million users", 1e6, 8, 20 * time.Second}, 80},
		{workload{"Scraper detection, one user with the largest profile", 1, 1000, 100 * time.Millisecond}, 80},
	} {
		if err := c.compareStores(ctx, b, c.callerCount); err != nil {
			return err
		}
	}
	return nil
}

func (load workload) compareStores(ctx context.Context, b *harness.Bench, callerCount int) error {
	server, err := startRedis(ctx)
	if err != nil {
		return err
	}
	defer server.close()
	client := server.newClient()
	inRedis, err := load.newCandidate("redis", server, client, client)
	if err != nil {
		return err
	}
	inMemory, err := load.newCandidate("memory", server, client, nil)
	if err != nil {
		return err
	}
	_, err = b.Compare(ctx, load.title, callerCount, inRedis, inMemory)
	return err
}

func (load workload) newCandidate(name string, server *redisServer, quotas, scores redis.UniversalClient) (harness.Candidate, error) {
	var callCount atomic.Int64
	start, tick := time.Now(), load.interval/time.Duration(load.userCount)
	detector, err := anomaly.New(anomaly.Policy{
		Name: name, Paths: []string{"/api/sdk/"},
		Tiers: []anomaly.Tier{{Name: "free", Minute: unreachableLimit, Hour: unreachableLimit, Day: unreachableLimit, Month: unreachableLimit}},
		// The detectors all run, but add nothing, so that no call is delayed.
		Points: map[anomaly.Detector]int{anomaly.Diversity: 0, anomaly.Burst: 0, anomaly.Sequence: 0, anomaly.Tenants: 0},
	}, anomaly.Config{
		Limiter: limiter.New(redisstore.New(quotas)), Redis: scores, Secret: []byte("bench"),
		Now:      func() time.Time { return start.Add(time.Duration(callCount.Load()) * tick) },
		Identify: func(r *http.Request) (anomaly.Caller, error) { return anomaly.Caller{User: r.Host}, nil },
	})
	if err != nil {
		return harness.Candidate{}, err
	}
	handler := detector.Middleware(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	header := http.Header{"X-Tenant-Id": {"acme"}}
	return harness.Candidate{Name: "quotas in Redis, scores in " + name, ServerCPU: server.readCPUTime, Call: func(_ context.Context, n int) error {
		callCount.Add(1)
		w, path := httptest.NewRecorder(), "/api/sdk/topic-"+strconv.Itoa(n/load.userCount%load.categoryCount)
		handler.ServeHTTP(w, &http.Request{Host: strconv.Itoa(n % load.userCount), URL: &url.URL{Path: path}, Header: header})
		if w.Header().Get("X-Bp-Trace") == "" {
			return fmt.Errorf("the call was rejected with status %d: %s", w.Code, w.Body)
		}
		return nil
	}}, nil
}
