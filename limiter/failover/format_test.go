package failover_test

import (
	"encoding/json/v2"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/fnguard/fnguard/limiter"
	"github.com/fnguard/fnguard/limiter/driver"
	"github.com/fnguard/fnguard/limiter/login"
)

// loadFormat1 fills the stores with the values in testdata/format1.json, which
// commit 01bd405 wrote on a stopped clock.
func (f *fixture) loadFormat1() {
	var stored struct {
		Time             time.Time
		Redis, Firestore map[string][]byte
	}
	text, err := os.ReadFile("testdata/format1.json")
	f.requireNoError(errors.Join(err, json.Unmarshal(text, &stored)))
	f.clock.Advance(stored.Time.Sub(f.clock.Now()) + time.Second)
	for key, value := range stored.Redis {
		f.requireNoError(f.redis.Set(f.t.Context(), key, value, time.Hour).Err())
	}
	for id, record := range stored.Firestore {
		_, err := f.firestore.Collection("_rateLimits").Doc(id).Set(f.t.Context(), map[string]any{"record": record, "expiresAt": stored.Time})
		f.requireNoError(err)
	}
}

func TestFormat1KeepsCounting(t *testing.T) {
	runOnBothTopologies(t, func(t *testing.T, f *fixture) {
		f.loadFormat1()
		for key, row := range map[string]struct {
			rule      limiter.Rule
			remaining int
		}{
			"sliding": {thirty, 10}, "fixed": {thirty.FixedWindow(), 10}, "exact": {thirty.Exact(), 10}, "bucket": {thirtyTokens, 10},
			"redis alone": {thirty, 10}, "firestore alone": {thirty, 10}, "bucket in firestore alone": {thirtyTokens, 10},
			"suspended": {thirty, 22}, "exhausted": {thirty, 0}, "blocked": {thirty, 0}, "blocked in redis alone": {thirty, 0},
		} {
			f.assertAdmitted(key, row.remaining, f.newInstances(2), 30, key, row.rule)
		}

		guard, err := login.New(f.newInstances(1)[0], login.Options{Account: limiter.PerHour(3).Exact()})
		f.requireNoError(err)
		for ip, isKnownClient := range map[string]bool{"192.0.2.1": true, "192.0.2.2": false} {
			if attempt, err := guard.Begin(t.Context(), ip, "owner@example.com"); err != nil || attempt.Allowed != isKnownClient {
				t.Errorf("a login from %s to an exhausted account gave %+v, %v", ip, attempt, err)
			}
		}
	})
}

func TestFormat1KeepsCountingAfterAFlush(t *testing.T) {
	f := newFixture(t)
	f.loadFormat1()
	f.flushRedis()
	for key, remaining := range map[string]int{"sliding": 14, "exhausted": 0, "blocked": 0} { // "sliding" had 4 unsynced
		f.assertAdmitted(key, remaining, f.newInstances(2), 30, key, thirty)
	}
}

func TestANewerFormatIsNeverOverwritten(t *testing.T) {
	f := newFixture(t)
	assertErrors := func(store string, rule limiter.Rule) {
		l := f.newInstances(1)[0]
		_, err := l.Allow(t.Context(), store, rule.InOutage(limiter.LetThrough))
		for _, err := range []error{err, l.Reset(t.Context(), store), l.Block(t.Context(), store, time.Hour)} {
			if !errors.Is(err, driver.ErrNewerFormat) || !strings.Contains(err.Error(), "version 2") {
				t.Errorf("%s: got %v, expected an error that names the version", store, err)
			}
		}
	}

	f.assertAdmitted("in Redis", 3, f.newInstances(1), 3, "redis", thirty)
	key := f.redis.Keys(t.Context(), "fg:"+strings.Repeat("?", 22)).Val()[0]
	newer := "\x02" + f.redis.Get(t.Context(), key).Val()[1:]
	f.redis.Set(t.Context(), key, newer, time.Hour)
	if assertErrors("redis", thirty); f.redis.Get(t.Context(), key).Val() != newer {
		t.Error("the Redis value changed")
	}

	f.assertAdmitted("in Firestore", 1, f.newInstances(1), 1, "firestore", thirty.Exact())
	doc, err := f.firestore.Collection("_rateLimits").Documents(t.Context()).Next()
	f.requireNoError(err)
	written, err := doc.Ref.Set(t.Context(), map[string]any{"record": []byte("\x02 and anything")})
	f.requireNoError(err)
	assertErrors("firestore", thirty.Exact())
	if doc, err = doc.Ref.Get(t.Context()); err != nil || !doc.UpdateTime.Equal(written.UpdateTime) {
		t.Errorf("the document changed (%v)", err)
	}
}
