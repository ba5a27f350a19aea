package wait_test

import (
	"errors"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fnguard/fnguard/internal/wait"
)

func TestReceive(t *testing.T) {
	const timeout = 700 * time.Millisecond
	for name, row := range map[string]struct {
		resultDelay time.Duration
		// onFirstTick is the first call of hasProgress.
		onFirstTick      func() bool
		expectedErr      error
		expectedDuration time.Duration
	}{
		"a result":              {time.Millisecond, nil, nil, time.Millisecond},
		"a timeout":             {time.Hour, func() bool { return false }, os.ErrDeadlineExceeded, timeout},
		"progress":              {time.Hour, func() bool { return true }, os.ErrDeadlineExceeded, timeout + 50*time.Millisecond},
		"a process without CPU": {time.Minute + 600*time.Millisecond, func() bool { time.Sleep(time.Minute); return false }, nil, time.Minute + 600*time.Millisecond},
	} {
		synctest.Test(t, func(t *testing.T) {
			start, tickCount := time.Now(), 0
			_, err := wait.Receive(t.Context(), time.After(row.resultDelay), timeout, func() bool {
				tickCount++
				return tickCount == 1 && row.onFirstTick()
			})
			if !errors.Is(err, row.expectedErr) || time.Since(start) != row.expectedDuration {
				t.Errorf("%s: got %v after %v", name, err, time.Since(start))
			}
		})
	}
}
