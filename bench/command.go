package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/fnguard/fnguard/bench/harness"
	"github.com/fnguard/fnguard/internal/tooling/program"
)

func init() { suites["command"] = benchCommand }

// benchCommand times bin/fnguard on the reference app, with a warm build cache.
// A command outlasts a round, so each run is timed separately.
func benchCommand(ctx context.Context, b *harness.Bench) error {
	tempDir, err := os.MkdirTemp("", "fnguard-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(tempDir)
	outputDir := filepath.Join(tempDir, "out")
	commands := [][]string{
		{"--help"},
		{"init", outputDir},
		{"package", "--out", outputDir},
		{"deploy", "--dry-run", "--project", "my-shop", "--out", outputDir},
	}

	durations := make([][]time.Duration, len(commands))
	for range 1 + b.Rounds { // the first warms the cache
		for i, args := range commands {
			start := time.Now()
			if _, err := program.Output(ctx, "..", nil, "bin/fnguard", args...); err != nil {
				return fmt.Errorf("bin/fnguard %s: %w", args[0], err)
			}
			durations[i] = append(durations[i], time.Since(start).Round(time.Millisecond))
			if err := os.RemoveAll(outputDir); err != nil {
				return err
			}
		}
	}
	for i, args := range commands {
		warm := durations[i][1:]
		fmt.Printf("fnguard %-8s %8v  (%v to %v)\n", args[0], harness.Median(warm), slices.Min(warm), slices.Max(warm))
	}
	return nil
}
