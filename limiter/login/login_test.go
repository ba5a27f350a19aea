package login_test

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fnguard/fnguard/limiter"
	"github.com/fnguard/fnguard/limiter/driver"
	"github.com/fnguard/fnguard/limiter/httplimit"
	"github.com/fnguard/fnguard/limiter/login"
	"github.com/fnguard/fnguard/limiter/memstore"
)

const (
	home, office, attacker = "192.0.2.1", "192.0.2.2", "203.0.113.66"
	victim                 = "victim@example.com"
	right, wrong           = true, false
	day                    = 24 * time.Hour
)

// A loginFixture is a sign-in page behind a Guard.
type loginFixture struct {
	*testing.T
	limiter      *limiter.Limiter
	loginLimiter *login.Guard
}

func newLoginFixture(t *testing.T, store limiter.Store) loginFixture {
	t.Helper()
	l := limiter.New(store)
	loginLimiter, err := login.New(l, login.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return loginFixture{t, l, loginLimiter}
}

// runOnFakeClock runs a test on a fake clock.
func runOnFakeClock(t *testing.T, test func(loginFixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(newLoginFixture(t, memstore.New(memstore.Options{}))) })
}

func (f loginFixture) beginAttempt(ip, account string) *login.Attempt {
	f.Helper()
	attempt, err := f.loginLimiter.Begin(f.Context(), ip, account)
	if err != nil {
		f.Fatal(err)
	}
	return attempt
}

// attemptLogins makes n attempts and returns how many had their password checked.
func (f loginFixture) attemptLogins(n int, ip, account string, correct bool) (checked int) {
	f.Helper()
	for range n {
		attempt := f.beginAttempt(ip, account)
		if !attempt.Allowed {
			continue
		}
		if checked++; !correct {
			continue
		}
		if err := attempt.Succeeded(f.Context()); err != nil {
			f.Fatal(err)
		}
	}
	return checked
}

// runDistributedAttack guesses once from each of 150 addresses.
func (f loginFixture) runDistributedAttack(account string) (checked int) {
	f.Helper()
	for i := range 150 {
		checked += f.attemptLogins(1, fmt.Sprint("198.51.100.", i), account, wrong)
	}
	return checked
}

func (f loginFixture) getRemaining(ip, account string) int {
	f.Helper()
	decision, err := f.limiter.PeekAll(f.Context(), f.loginLimiter.Counters(ip, account)[0])
	if err != nil {
		f.Fatal(err)
	}
	return decision.Remaining
}

func (f loginFixture) assertCount(what string, got, expected int) {
	f.Helper()
	if got != expected {
		f.Errorf("%s: %d, expected %d", what, got, expected)
	}
}

func TestSixColleaguesBehindOneAddressAllGetIn(t *testing.T) {
	runOnFakeClock(t, func(f loginFixture) {
		for i := range 6 {
			account := fmt.Sprintf("colleague%d@example.com", i)
			f.assertCount("typos checked", f.attemptLogins(2, office, account, wrong), 2)
			f.assertCount("sign-ins", f.attemptLogins(1, office, account, right), 1)
		}
	})
}

func TestOneAttackerIsStoppedAtFiveAndWaitsTheTimeGiven(t *testing.T) {
	runOnFakeClock(t, func(f loginFixture) {
		f.assertCount("guesses checked", f.attemptLogins(20, attacker, victim, wrong), 5)
		f.assertCount("left to the account, which rejections do not charge", f.getRemaining("", victim), 95)
		f.assertCount("the owner's sign-ins", f.attemptLogins(1, home, victim, right), 1)

		time.Sleep(f.beginAttempt(attacker, victim).RetryAfter)
		f.assertCount("guesses checked after the wait", f.attemptLogins(20, attacker, victim, wrong), 5)
	})
}

func TestParallelGuessesAreChargedBeforeAnyIsChecked(t *testing.T) {
	runOnFakeClock(t, func(f loginFixture) {
		var checked atomic.Int32
		var guesses sync.WaitGroup
		for range 20 {
			guesses.Go(func() {
				if attempt, err := f.loginLimiter.Begin(f.Context(), attacker, victim); err == nil && attempt.Allowed {
					time.Sleep(time.Second) // a slow hash
					checked.Add(1)
				}
			})
		}
		guesses.Wait()
		f.assertCount("guesses checked", int(checked.Load()), 5)
	})
}

func TestOneAddressCannotSearchManyAccounts(t *testing.T) {
	runOnFakeClock(t, func(f loginFixture) {
		checked := 0
		for i := range 150 {
			checked += f.attemptLogins(1, attacker, fmt.Sprintf("user%d@example.com", i), wrong)
		}
		f.assertCount("guesses checked", checked, 100)
	})
}

func TestADistributedAttackIsStoppedButNotTheOwner(t *testing.T) {
	runOnFakeClock(t, assertOwnerSurvivesDistributedAttack)
}

func assertOwnerSurvivesDistributedAttack(f loginFixture) {
	f.attemptLogins(1, home, victim, right)
	f.assertCount("guesses checked", f.runDistributedAttack(victim), 100)
	f.assertCount("the owner's typos checked at home", f.attemptLogins(2, home, victim, wrong), 2)
	f.assertCount("the owner's sign-ins at home", f.attemptLogins(1, home, victim, right), 1)
	f.assertCount("the owner's sign-ins from a new address", f.attemptLogins(1, office, victim, right), 0)
	f.assertCount("guesses checked after the owner's sign-in", f.runDistributedAttack(victim), 0)
}

func TestAKnownClientLastsThirtyDaysFromTheLatestSuccess(t *testing.T) {
	runOnFakeClock(t, func(f loginFixture) {
		f.attemptLogins(1, home, victim, right)
		for range 2 {
			time.Sleep(30*day - time.Second)
			f.runDistributedAttack(victim)
			f.assertCount("sign-ins just within 30 days", f.attemptLogins(1, home, victim, right), 1)
		}
		time.Sleep(30 * day)
		f.runDistributedAttack(victim)
		f.assertCount("sign-ins after 30 days", f.attemptLogins(1, home, victim, right), 0)
	})
}

func TestAKnownClientHasAWideLimitToo(t *testing.T) {
	runOnFakeClock(t, func(f loginFixture) {
		f.attemptLogins(1, office, victim, right)
		checked := 0
		for range 30 {
			checked += f.attemptLogins(10, office, victim, wrong)
			time.Sleep(70 * time.Second)
		}
		f.assertCount("guesses checked in 35 minutes", checked, 100)
		f.assertCount("left to everyone else", f.getRemaining("", victim), 100)
	})
}

func TestSuccessClearsThePairAndRefundsOnlyItself(t *testing.T) {
	runOnFakeClock(t, func(f loginFixture) {
		f.attemptLogins(3, attacker, victim, wrong)
		f.attemptLogins(4, home, victim, wrong)
		attempt := f.beginAttempt(home, victim)
		canceledCtx, cancel := context.WithCancel(f.Context())
		cancel()
		for range 3 {
			if err := attempt.Succeeded(canceledCtx); err != nil {
				f.Fatal(err)
			}
		}
		f.assertCount("left to the pair", f.getRemaining(home, victim), 5)
		f.assertCount("left to the account", f.getRemaining("", victim), 93)
		f.assertCount("left to the address", f.getRemaining(home, ""), 96)
		f.assertCount("left to the attacker's pair", f.getRemaining(attacker, victim), 2)
	})
}

func TestSigningInToOnesOwnAccountBuysNoGuesses(t *testing.T) {
	runOnFakeClock(t, func(f loginFixture) {
		checked := 0
		for range 10 {
			checked += f.attemptLogins(4, attacker, victim, wrong)
			f.assertCount("own sign-ins", f.attemptLogins(1, attacker, "attacker@example.com", right), 1)
		}
		f.assertCount("guesses checked", checked, 5)
		f.assertCount("left to the address", f.getRemaining(attacker, ""), 95)
	})
}

func TestARejectionShowsNothingOfOtherPeoplesAttempts(t *testing.T) {
	runOnFakeClock(t, func(f loginFixture) {
		f.attemptLogins(2, home, victim, wrong)
		var responses []string
		for _, account := range []string{victim, "nobody@example.com"} {
			f.attemptLogins(5, attacker, account, wrong)
			w := httptest.NewRecorder()
			httplimit.Refuse(w, f.beginAttempt(attacker, account).Decision, nil)
			responses = append(responses, fmt.Sprint(w.Header(), w.Body))
		}
		if responses[0] != responses[1] {
			f.Errorf("the responses differ:\n%s\n%s", responses[0], responses[1])
		}
	})
}

func TestARejectedAttemptCannotSucceed(t *testing.T) {
	runOnFakeClock(t, func(f loginFixture) {
		f.attemptLogins(5, attacker, victim, wrong)
		if err := f.beginAttempt(attacker, victim).Succeeded(f.Context()); err != nil {
			f.Fatal(err)
		}
		f.assertCount("guesses checked", f.attemptLogins(5, attacker, victim, wrong), 0)
	})
}

func TestVariantsOfAnAccountNameShareItsCounters(t *testing.T) {
	runOnFakeClock(t, func(f loginFixture) {
		checked := 0
		for _, account := range []string{"jörg@example.com", "JÖRG@Example.COM", " jörg@example.com", "jörg@example.com\u00a0\r\n"} {
			checked += f.attemptLogins(2, attacker, account, wrong)
			if got := f.beginAttempt(home, account).Account; got != "jörg@example.com" {
				f.Errorf("%q is counted as %q", account, got)
			}
		}
		f.assertCount("guesses checked", checked, 5)
	})
}

// A countingStore counts a store's requests, and fails them on demand.
type countingStore struct {
	limiter.Store
	requestCount int
	err          error
}

func (m *countingStore) Do(ctx context.Context, req *driver.Request) (driver.Result, error) {
	if m.requestCount++; m.err != nil {
		return driver.Result{}, m.err
	}
	return m.Store.Do(ctx, req)
}

func TestABurstCostsTheStoreTwoRequestsASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &countingStore{Store: memstore.New(memstore.Options{})}
		f := newLoginFixture(t, store)
		f.attemptLogins(5, attacker, victim, wrong)
		store.requestCount = 0
		for range 3000 {
			f.attemptLogins(1, attacker, victim, wrong)
			time.Sleep(time.Millisecond)
		}
		f.assertCount("requests in three seconds", store.requestCount, 6)
	})
}

func TestErrors(t *testing.T) {
	f := newLoginFixture(t, &countingStore{err: errors.New("down")})
	for account, expected := range map[string]error{
		victim: limiter.ErrUnavailable, "": login.ErrBadAccount, " ": login.ErrBadAccount, strings.Repeat("a", 1025): login.ErrBadAccount,
	} {
		if _, err := f.loginLimiter.Begin(t.Context(), home, account); !errors.Is(err, expected) {
			t.Errorf("account %.20q: error %v, expected %v", account, err, expected)
		}
	}
	for name, opts := range map[string]login.Options{"pair": {Pair: limiter.PerMinute(0)}, "trust": {Trust: -time.Hour}} {
		if _, err := login.New(f.limiter, opts); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("a bad %s: error %v", name, err)
		}
	}
}
