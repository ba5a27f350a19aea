package breaker_test

import (
	"log/slog"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/fnguard/fnguard/breaker"
	"github.com/fnguard/fnguard/breaker/firestorestate"
	"github.com/fnguard/fnguard/breaker/redisstate"
	"github.com/fnguard/fnguard/internal/testenv"
)

func TestRealStores(t *testing.T) {
	for name, open := range map[string]func(*testing.T) breaker.Store{
		"redis":  func(t *testing.T) breaker.Store { return redisstate.New(testenv.Redis(t).Client(t)) },
		"valkey": func(t *testing.T) breaker.Store { return redisstate.New(testenv.Valkey(t).Client(t)) },
		"miniredis": func(t *testing.T) breaker.Store {
			return redisstate.New(redis.NewClient(&redis.Options{Addr: miniredis.RunT(t).Addr()}))
		},
		"firestore": func(t *testing.T) breaker.Store { return firestorestate.New(testenv.Firestore(t)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store := open(t)
			// A cold emulator may miss the store's deadline.
			testenv.WaitUntil(t, "the store responds", func() bool { _, err := store.Load(t.Context(), "warm-up"); return err == nil })
			t.Run("instances", func(t *testing.T) { testSharedState(t, store) })
			t.Run("newer version", func(t *testing.T) { testNewerVersionIsKept(t, store) })
			t.Run("contract", func(t *testing.T) { testContract(t, store) })
		})
	}
}

func testSharedState(t *testing.T, store breaker.Store) {
	settings := breaker.Settings{OpenFor: time.Millisecond, ProbeLease: time.Hour}
	in := newInstance(t, settings, store)
	in.assertAdmits(5, fail)
	testenv.WaitUntil(t, "the breaker is half open", func() bool { return in.getStatus().State == breaker.HalfOpen })
	for i, expected := range []int{1, 1, 100} {
		if got := callConcurrently(t, settings, store); got != expected {
			t.Fatalf("round %d: %d calls were admitted, expected %d", i+1, got, expected)
		}
	}
	if err := in.ForceOpen(t.Context(), "db"); err != nil {
		t.Fatal(err)
	}
	newInstance(t, settings, store).assertRejects()
}

func testNewerVersionIsKept(t *testing.T, store breaker.Store) {
	replaceData := func(data string) (previous string) {
		entry, err := store.Load(t.Context(), "db")
		if err != nil {
			t.Fatal(err)
		}
		if swapped, err := store.Swap(t.Context(), "db", entry.Revision, data); err != nil || !swapped {
			t.Fatalf("Swap() = %v, %v", swapped, err)
		}
		return entry.Data
	}
	const newerData, expectedText = `{"v":2,"state":{"name":"OPEN"}}`, "format version is 2"
	replaceData(newerData)

	var log strings.Builder
	secondary := newFakeStore()
	registry := breaker.NewPanel(breaker.Options{Stores: []breaker.Store{store, secondary}, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	in := instance{t, registry, registry.Breaker("db", breaker.Settings{OpenFor: time.Hour})}
	in.assertAdmits(5, fail)
	newInstance(t, breaker.Settings{}, secondary).assertRejects()
	if strings.Count(log.String(), expectedText) != 1 {
		t.Errorf("expected one log line with %q, got:\n%s", expectedText, &log)
	}
	if err := registry.Breaker("other", breaker.Settings{}).Do(t.Context(), succeed); err != nil || secondary.entries["other"] != "" {
		t.Errorf("another breaker returned %v and stored %v; expected it to use the first store", err, secondary.entries)
	}

	_, statusErr := in.Status(t.Context())
	for command, err := range map[string]error{
		"Status": statusErr, "ForceOpen": in.ForceOpen(t.Context(), "db"), "Reset": in.Reset(t.Context(), "db"),
	} {
		if err == nil || !strings.Contains(err.Error(), expectedText) {
			t.Errorf("%s returned %v, expected an error with %q", command, err, expectedText)
		}
	}
	if got := replaceData(`{"v":1,"state":{}}`); got != newerData {
		t.Errorf("the newer record was replaced by %s", got)
	}

	newInstance(t, breaker.Settings{OpenFor: time.Hour}, store).assertAdmits(5, fail) // replaces the corrupt record
	newInstance(t, breaker.Settings{}, store).assertRejects()
}

func testContract(t *testing.T, store breaker.Store) {
	const name = "__api/ü {1}__"
	for _, data := range []string{"first", "second"} {
		entry, err := store.Load(t.Context(), name)
		if err != nil || time.Since(entry.Now).Abs() > time.Minute {
			t.Fatalf("Load() = %+v, %v", entry, err)
		}
		for i, attempt := range []string{data, "too late"} {
			if swapped, err := store.Swap(t.Context(), name, entry.Revision, attempt); err != nil || swapped != (i == 0) {
				t.Fatalf("Swap(%q) = %v, %v", attempt, swapped, err)
			}
		}
		if entry, err = store.Load(t.Context(), name); err != nil || entry.Data != data {
			t.Fatalf("Load() = %+v, %v; expected %q", entry, err, data)
		}
	}
	if names, err := store.Names(t.Context()); err != nil || !slices.Contains(names, name) {
		t.Fatalf("Names() = %q, %v", names, err)
	}
}

func TestCorruptRedisKeyIsReplacedAndExpires(t *testing.T) {
	client := testenv.Redis(t).Client(t)
	client.Set(t.Context(), "fnguard:breakers", "not a hash", 0)
	newInstance(t, breaker.Settings{}, redisstate.New(client)).assertAdmits(5, fail)
	newInstance(t, breaker.Settings{}, redisstate.New(client)).assertRejects()
	if ttl := client.TTL(t.Context(), "fnguard:breakers").Val(); ttl <= 0 {
		t.Fatalf("the key's TTL is %v", ttl)
	}
}

func TestUnresponsiveRedisFallsBackToTheNextStore(t *testing.T) {
	server, secondary := testenv.Redis(t), newFakeStore()
	// With these options go-redis itself would wait indefinitely.
	client := server.Client(t, func(o *redis.Options) { o.ReadTimeout = -1 })
	if err := client.Ping(t.Context()).Err(); err != nil {
		t.Fatal(err)
	}
	server.Pause()
	defer server.Resume()
	newInstance(t, breaker.Settings{}, redisstate.New(client), secondary).assertAdmits(5, fail)
	newInstance(t, breaker.Settings{}, secondary).assertState(breaker.Open)
}

func TestLinksNoGoogleLibrary(t *testing.T) {
	deps, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".", "./redisstate").Output()
	if err != nil {
		t.Fatal(err)
	}
	if found := regexp.MustCompile(`(?im)^.*google.*$`).FindAll(deps, 3); found != nil {
		t.Fatalf("it links %s", found)
	}
}
