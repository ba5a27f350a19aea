package testenv

import (
	"context"
	"os"
	"sync"
	"testing"

	"cloud.google.com/go/firestore"
	"google.golang.org/grpc"

	"github.com/fnguard/fnguard/internal/firestoredb"
	"github.com/fnguard/fnguard/internal/tooling/services"
)

// AuthProject is the project in which the Auth emulator puts the calls that
// name none, such as a client SDK's sign-up and sign-in. Tests share it, so
// each needs e-mail addresses of its own there.
const AuthProject = "demo-fnguard"

// These variables name running emulators, which all test binaries then share.
const (
	FirestoreVariable = "FNGUARD_TEST_FIRESTORE_HOST"
	AuthVariable      = "FNGUARD_TEST_AUTH_HOST"
)

var (
	firestoreEmulator = &emulator{variable: FirestoreVariable, start: func(ctx context.Context) (*services.Server, error) {
		return services.StartFirestore(ctx, services.FirestoreOptions{})
	}}
	authEmulator = &emulator{variable: AuthVariable, start: func(ctx context.Context) (*services.Server, error) {
		return services.StartAuth(ctx, services.AuthOptions{Project: AuthProject})
	}}
)

// FirestoreHost returns the address of a Firestore emulator without rules.
// Other tests use it too: use a unique Project.
func FirestoreHost(t testing.TB) string {
	t.Helper()
	return firestoreEmulator.getHost(t)
}

// AuthHost returns the address of an Auth emulator that other tests use too.
func AuthHost(t testing.TB) string {
	t.Helper()
	return authEmulator.getHost(t)
}

// Firestore returns a client of an empty database.
func Firestore(t testing.TB, opts ...grpc.DialOption) *firestore.Client {
	t.Helper()
	return FirestoreIn(t, Project(t), opts...)
}

// FirestoreIn returns a client of the given project's database.
func FirestoreIn(t testing.TB, project string, opts ...grpc.DialOption) *firestore.Client {
	t.Helper()
	client, err := firestoredb.ConnectEmulator(newDetachedContext(t), FirestoreHost(t), project, opts...)
	assertNoError(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// emulator is started by the first test that uses it.
type emulator struct {
	variable string
	start    func(context.Context) (*services.Server, error)

	once   sync.Once
	server *services.Server
	err    error
}

func (e *emulator) getHost(t testing.TB) string {
	t.Helper()
	requireMain(t)
	if host := os.Getenv(e.variable); host != "" {
		return host
	}
	e.once.Do(func() { e.server, e.err = e.start(newDetachedContext(t)) })
	assertNoError(t, e.err)
	return e.server.Addr
}

func (e *emulator) stop() {
	if e.server != nil {
		e.server.Close()
	}
}
