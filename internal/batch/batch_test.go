package batch_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fnguard/fnguard/internal/batch"
)

// runCallers starts a caller each millisecond, against round batches of one second that
// end with the given errors in order. The caller at canceledIndex times out early.
func runCallers(t *testing.T, callerCount, canceledIndex int, failures ...error) (batches string, errs []error) {
	queue := batch.New(3, func(ctx context.Context, items []int) (err error) {
		batches += fmt.Sprint(items)
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return ctx.Err()
		}
		if len(failures) > 0 {
			err, failures = failures[0], failures[1:]
		}
		return err
	})
	errs = make([]error, callerCount)
	for i := range callerCount {
		ctx, cancel := context.WithTimeout(t.Context(), map[bool]time.Duration{true: 100 * time.Millisecond, false: time.Hour}[i == canceledIndex])
		defer cancel()
		go func() { errs[i] = queue.Do(ctx, i) }()
		time.Sleep(time.Millisecond)
	}
	time.Sleep(time.Minute)
	synctest.Wait()
	return batches, errs
}

func TestQueue(t *testing.T) {
	errBroken, errTimeout, errCanceled := errors.New("broken"), os.ErrDeadlineExceeded, context.DeadlineExceeded
	for name, tc := range map[string]struct {
		canceledIndex int
		failures      []error
		batches       string
		errs          [5]error
	}{
		"waiting calls share a batch":        {-1, nil, "[0][1 2 3][4]", [5]error{}},
		"an error affects only its batch":    {-1, []error{nil, errBroken}, "[0][1 2 3][4]", [5]error{1: errBroken, errBroken, errBroken}},
		"a timeout is paid once":             {-1, []error{errTimeout}, "[0]", [5]error{errTimeout, errTimeout, errTimeout, errTimeout, errTimeout}},
		"a canceled waiter affects no other": {2, nil, "[0][1 2 3][4]", [5]error{2: errCanceled}},
		"a canceled sender affects no other": {0, nil, "[0][1 2 3][4]", [5]error{0: errCanceled}},
	} {
		synctest.Test(t, func(t *testing.T) {
			if batches, errs := runCallers(t, 5, tc.canceledIndex, tc.failures...); batches != tc.batches || [5]error(errs) != tc.errs {
				t.Errorf("%s: batches %s, errors %v", name, batches, errs)
			}
		})
	}
}
