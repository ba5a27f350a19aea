package fnguardtest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fnguard/fnguard"
	"github.com/fnguard/fnguard/breaker"
	"github.com/fnguard/fnguard/fnguardtest"
	"github.com/fnguard/fnguard/triggers"
)

type parcel struct {
	State string `firestore:"state"`
	Scan  struct {
		At time.Time `firestore:"last seen,serverTimestamp"`
	} `firestore:"scan"`
}

func init() {
	fnguard.OnDocumentWritten("track", "parcels/{id}", func(ctx context.Context, e triggers.Event[parcel]) error {
		state := "deleted"
		if e.After != nil {
			state = e.After.State + e.After.Scan.At.Format(" at 15:04")
		}
		switch {
		case strings.HasPrefix(state, "stuck"):
			return errors.New("the depot is down")
		case strings.HasPrefix(state, "lost"):
			return breaker.Permanent(errors.New("no such parcel"))
		}
		fnguard.Logger(ctx).Info(fmt.Sprintf("<%s %s, from %s>", e.Params["id"], state, e.Time.Format("15:04")))
		return nil
	}, fnguard.Options{}, triggers.RunOnce())
}

func TestEventsFireTwiceAndOutOfOrder(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		app := fnguardtest.New(t)
		packed := app.Created("parcels/p1", parcel{State: "packed"})
		app.Advance(time.Minute)
		sent := app.Updated("parcels/p1", parcel{State: "packed"}, &parcel{State: "sent"})
		deleted := app.Deleted("parcels/p1", map[string]string{"state": "sent"})
		for _, event := range []fnguardtest.Event{deleted, sent, sent, packed, deleted} {
			if err := event.Fire("track"); err != nil {
				t.Error(err)
			}
		}
		var got []string
		for _, line := range strings.Split(app.Logs(), "<")[1:] {
			handled, _, _ := strings.Cut(line, ">")
			got = append(got, handled)
		}
		if expected := []string{"p1 deleted, from 12:01", "p1 sent at 12:01, from 12:01", "p1 packed at 12:00, from 12:00"}; !slices.Equal(got, expected) {
			t.Errorf("handled %q, expected %q", got, expected)
		}
	})
}

func TestFireReportsTheOutcome(t *testing.T) {
	t.Parallel()
	app := fnguardtest.New(t)
	assertOutcome := func(err, outcome error, reason string) {
		t.Helper()
		if !errors.Is(err, outcome) || !strings.Contains(err.Error(), reason) {
			t.Errorf("got %v, expected %v: %s", err, outcome, reason)
		}
	}
	stuck := app.Created("parcels/p1", parcel{State: "stuck"})
	assertOutcome(stuck.Fire("track"), fnguardtest.ErrRefused, "the depot is down")
	app.Advance(23*time.Hour + time.Second)
	assertOutcome(stuck.Fire("track"), fnguardtest.ErrParked, "retention")
	assertOutcome(app.Created("parcels/p2", parcel{State: "lost"}).Fire("track"), fnguardtest.ErrParked, "no such parcel")
	assertOutcome(app.Created("letters/l1", parcel{}).Fire("track"), fnguardtest.ErrParked, "does not match")
}
