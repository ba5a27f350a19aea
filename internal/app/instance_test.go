package app

import (
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/fnguard/fnguard/limiter"
)

func TestMemoizeRetriesAFailedBuildAndCachesASuccess(t *testing.T) {
	buildCount := 0
	get := memoize(new(Instance), func() (int, error) {
		if buildCount++; buildCount == 1 {
			return 0, errors.New("no credentials yet")
		}
		return buildCount, nil
	})
	if _, err := get(); err == nil {
		t.Error("the first build's error is lost")
	}
	var calls sync.WaitGroup
	for range 20 {
		calls.Go(func() {
			if got, err := get(); got != 2 || err != nil {
				t.Errorf("got build %d, %v; expected build 2", got, err)
			}
		})
	}
	calls.Wait()
}

func TestEachInstanceBuildsItsOwnComponents(t *testing.T) {
	getLimiter := func(in *Instance) *limiter.Limiter {
		l, err := in.Limiter(MemoryStore)
		if err != nil {
			t.Fatal(err)
		}
		return l
	}
	first, second := New(Dependencies{}), New(Dependencies{})
	if l := getLimiter(first); l != getLimiter(first) || l == getLimiter(second) {
		t.Error("expected one limiter per instance")
	}
}

func TestInvalidSettingsFailEveryComponent(t *testing.T) {
	in := New(Dependencies{})
	in.settingsErr = errors.New("invalid settings")
	if _, err := in.Limiter(MemoryStore); !errors.Is(err, in.settingsErr) {
		t.Errorf("got %v, expected the settings error", err)
	}
}

func TestCloseReleasesEachClientOnceInReverseOrder(t *testing.T) {
	in, closeErr := new(Instance), errors.New("busy")
	var closed []int
	for i := range 3 {
		in.OnClose(func() error { closed = append(closed, i); return closeErr })
	}
	if !errors.Is(in.Close(), closeErr) || in.Close() != nil || !slices.Equal(closed, []int{2, 1, 0}) {
		t.Errorf("closed %v", closed)
	}
}
