// Package login slows password guessing without locking out an account's owner
// or an office that shares one address.
//
// Each attempt is charged, atomically and before the password is checked, to
// three counters:
//
//	pair     this address on this account   stops one attacker
//	account  this account from anywhere     stops an attack spread over addresses
//	ip       this address on any account    stops a search across accounts
//
// A known client, which is a pair that has signed in recently, has an account counter
// of its own, so an attack cannot exhaust the owner's. A Guard does not check whether
// an account exists, and so cannot disclose that.
package login

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/fnguard/fnguard/limiter"
)

// Options configure a Guard. The zero value is ready to use.
type Options struct {
	// Name starts every key. Guards with one name and store share their
	// counters. The default is "login".
	Name string
	// The rules of the three counters. The defaults are 5 a minute, 100 an hour
	// and 100 a minute, all exact.
	Pair, Account, IP limiter.Rule
	// Trust is how long a pair stays a known client after it signs in. The default is 30 days.
	Trust time.Duration
}

// Validate returns an error if the options are invalid.
func (o Options) Validate() error {
	r := o.buildRules()
	if err := cmp.Or(r.pair.Validate(), r.account.Validate(), r.ip.Validate(), r.knownClient.Validate()); err != nil {
		return fmt.Errorf("login: %w", err)
	}
	return nil
}

type rules struct{ pair, account, ip, knownClient limiter.Rule }

func (o Options) buildRules() rules {
	r := rules{
		pair:    cmp.Or(o.Pair, limiter.PerMinute(5).Exact()).Named("pair"),
		account: cmp.Or(o.Account, limiter.PerHour(100).Exact()).Named("account"),
		ip:      cmp.Or(o.IP, limiter.PerMinute(100).Exact()).Named("ip"),
		// Never charged: a known client is a block on a key that nothing else uses.
		// That lasts a set time, one write renews it, and it survives the loss of Redis.
		knownClient: limiter.Per(1, cmp.Or(o.Trust, 30*24*time.Hour)).Named("trust"),
	}
	if r.pair == r.pair.Exact() && r.account == r.account.Exact() && r.ip == r.ip.Exact() {
		r.knownClient = r.knownClient.Exact() // so that one store holds all four, and reads them together
	}
	return r
}

// A Guard decides which sign-in attempts may have their password checked. It is
// safe for concurrent use.
type Guard struct {
	rules
	limiter *limiter.Limiter
	name    string
	// rejections holds, by pair, the checks of a recent rejection. A burst repeats
	// them without the known-client lookup, so the limiter's cache can reject it.
	rejections *lru.Cache[string, rejection]
}

type rejection struct {
	checks []limiter.Check
	at     time.Time
}

const (
	rejectionTTL  = time.Second // as the limiter's own
	maxRejections = 4096
	// maxAccountLength is the longest account name in bytes; an e-mail address has at most 320.
	maxAccountLength = 1024
	// successTimeout bounds the work after a success, which outlives its request.
	successTimeout = 10 * time.Second
)

// ErrBadAccount reports an account name that nobody can have.
var ErrBadAccount = errors.New("login: the account must have 1 to 1024 bytes")

// New returns a Guard that counts in l.
func New(l *limiter.Limiter, opts Options) (*Guard, error) {
	if err := opts.Validate(); err != nil {
		return nil, err
	}
	rejections, _ := lru.New[string, rejection](maxRejections) // fails only for a size below 1
	return &Guard{rules: opts.buildRules(), limiter: l, name: cmp.Or(opts.Name, "login"), rejections: rejections}, nil
}

// An Attempt is one password attempt. If it is not Allowed, do not check the
// password. If the password is right, call Succeeded; otherwise do nothing.
type Attempt struct {
	// Decision's Usage has, in a rejection, only the counters that reject.
	limiter.Decision
	// Account is the name that was counted, trimmed and in lower case. Check the
	// password against this, so that one account's success cannot clear another's count.
	Account string

	loginLimiter   *Guard
	checks         []limiter.Check // the pair's comes first
	knownClientKey string
	succeeded      atomic.Bool
}

// Begin charges an attempt on account from ip, which should come from
// httplimit's ClientIP. After an error, do not check the password either.
func (g *Guard) Begin(ctx context.Context, ip, account string) (*Attempt, error) {
	if account = normalizeAccount(account); account == "" || len(account) > maxAccountLength {
		return nil, ErrBadAccount
	}
	a := &Attempt{Account: account, loginLimiter: g, knownClientKey: limiter.Key(g.name, "trust", account, ip)}
	last, ok := g.rejections.Get(a.knownClientKey)
	isRepeat := ok && time.Since(last.at) < rejectionTTL
	var err error
	if isRepeat {
		a.Decision, err = g.limiter.AllowAll(ctx, 1, last.checks...)
	} else {
		pair, address := g.newPairCheck(ip, account), g.newIPCheck(ip)
		a.Decision, err = g.limiter.AllowEither(ctx, limiter.Check{Key: a.knownClientKey, Rule: g.knownClient},
			[]limiter.Check{pair, g.newAccountCheck(account), address},
			[]limiter.Check{pair, g.newKnownAccountCheck(ip, account), address})
	}
	if err != nil {
		return nil, err
	}
	a.checks = make([]limiter.Check, len(a.Usage))
	for i, usage := range a.Usage {
		a.checks[i] = limiter.Check{Key: usage.Key, Rule: usage.Rule}
	}
	if a.Allowed {
		return a, nil
	}
	if !isRepeat {
		g.rejections.Add(a.knownClientKey, rejection{a.checks, time.Now()})
	}
	// A rejection is shown to its caller, and other people's typos on the account
	// counter would suggest that the account exists.
	a.Usage = slices.DeleteFunc(slices.Clone(a.Usage), func(u limiter.Usage) bool { return u.RetryAfter == 0 })
	return a, nil
}

// Succeeded clears the pair's counter, refunds this attempt on the other two,
// and makes the pair a known client. Only the first call on an allowed attempt
// does anything. After an error some of the charge may stand; log it, and let
// the user in all the same.
func (a *Attempt) Succeeded(ctx context.Context) error {
	if !a.Allowed || a.succeeded.Swap(true) {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), successTimeout)
	defer cancel()
	g := a.loginLimiter
	defer g.rejections.Remove(a.knownClientKey)
	return g.limiter.Apply(ctx, limiter.Changes{
		Block:  []limiter.Check{{Key: a.knownClientKey, Rule: g.knownClient}},
		Reset:  a.checks[:1],
		Refund: a.checks[1:],
	})
}

func normalizeAccount(account string) string { return strings.ToLower(strings.TrimSpace(account)) }
