// Command share runs a command, usually go test, with one pair of emulators and
// one build and bundle of the reference app, which every test binary then uses.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/fnguard/fnguard/internal/testenv"
	"github.com/fnguard/fnguard/internal/tooling/bundle"
	"github.com/fnguard/fnguard/internal/tooling/program"
	"github.com/fnguard/fnguard/internal/tooling/services"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "share:", err)
		os.Exit(1)
	}
}

func run(command []string) error {
	if len(command) == 0 {
		return errors.New("usage: share COMMAND [ARGUMENT...]")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	dir, err := os.MkdirTemp("", "fnguard-test-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	source, executable, bundleDir := filepath.Join(testenv.Root(), "functions"), filepath.Join(dir, "functions"), filepath.Join(dir, "dist")
	var firestore, auth *services.Server
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error {
		if _, err := program.Build(groupCtx, source, executable); err != nil {
			return err
		}
		_, err := bundle.Write(groupCtx, source, bundleDir)
		return err
	})
	group.Go(func() (err error) {
		if firestore, err = services.StartFirestore(groupCtx, services.FirestoreOptions{}); err == nil {
			auth, err = services.StartAuth(groupCtx, services.AuthOptions{Project: testenv.AuthProject})
		}
		return err
	})
	err = group.Wait()
	for _, server := range []*services.Server{firestore, auth} {
		if server != nil {
			defer server.Close()
		}
	}
	if err != nil {
		return err
	}

	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(),
		testenv.FunctionsVariable+"="+executable,
		testenv.BundleVariable+"="+bundleDir,
		testenv.FirestoreVariable+"="+firestore.Addr,
		testenv.AuthVariable+"="+auth.Addr,
	)
	return cmd.Run()
}
