package drill

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/fnguard/fnguard/emulator"
)

// The reference function's limits for an account-IP key and for an account or address
// alone, and the guesses sent against each.
const (
	accountIPLimit, accountIPGuessCount = 5, 20
	singleKeyLimit, singleKeyGuessCount = 100, 150
	officeUserCount                     = 6
	loginParallelism                    = 20
)

// LoginOptions configure RunLogin.
type LoginOptions struct {
	Instances int
	Store     Store
}

// RunLogin sends legitimate sign-ins from a shared address, and several password-guessing
// attacks, to the login function on several instances.
func RunLogin(ctx context.Context, setup Setup, opts LoginOptions) (Report, error) {
	if opts.Instances < 1 || opts.Instances > loginParallelism {
		return Report{}, fmt.Errorf("instances is %d; expected 1 to %d", opts.Instances, loginParallelism)
	}
	s := &loginScenario{Setup: setup}
	emu, err := setup.startEmulator(ctx, emulator.Config{
		OnLog: s.logs.collectLine,
		Redis: emulator.Service{Off: opts.Store == RedisDown},
		Tune: func(fn *emulator.Function) {
			fn.MaxInstances, fn.Concurrency = opts.Instances, (loginParallelism+opts.Instances-1)/opts.Instances
		},
	})
	if err != nil {
		return Report{}, err
	}
	counter := startRPCCounter(emu.Backends().Firestore.Addr)
	defer counter.close()
	defer emu.Close()
	env, store, err := opts.Store.buildEnv(emu.Backends(), counter)
	if err != nil {
		return Report{}, err
	}
	// The scenario acts as one more proxy, to set its callers' addresses.
	emu.SetEnv(append(env, "TRUSTED_PROXY_HOPS=2")...)
	if err := emu.Boot(ctx, "login", opts.Instances); err != nil {
		return Report{}, err
	}
	s.emu = emu

	var report Report
	for _, c := range []struct {
		name string
		run  func(context.Context, *Report) error
	}{
		{"office: 6 users, 1 address", s.runSharedAddress},
		{"1 attacker, 1 account", s.runSingleAttacker},
		{"the same, unknown account", s.runUnknownAccount},
		{"distributed: 150 addresses", s.runDistributedAttack},
		{"password spray: 150 accounts", s.runPasswordSpray},
	} {
		setup.logProgress("Running %s", c.name)
		var caseReport Report
		if err := c.run(ctx, &caseReport); err != nil {
			return Report{}, fmt.Errorf("%s: %w", c.name, err)
		}
		report.addCase(c.name, caseReport)
	}
	isUnused := func(in emulator.InstanceStatus) bool { return in.Requests == 0 }
	usedInstances := slices.DeleteFunc(emu.FunctionStatus("login").Instances, isUnused)
	report.Title = fmt.Sprintf("Parallel sign-ins over %d instances of login, on %s", len(usedInstances), store)
	return report, nil
}

type loginScenario struct {
	Setup
	emu  *emulator.Fleet
	logs logCollector
	// unauthorizedBody is the body of the first 401, which every other must equal.
	unauthorizedBody  string
	firstUnauthorized sync.Once
}

// A loginAttempt is one request to the login function.
type loginAttempt struct{ address, email, password string }

const wrongPassword = "guess"

func (a loginAttempt) withAddress(address string) loginAttempt { a.address = address; return a }
func (a loginAttempt) withWrongPassword() loginAttempt         { a.password = wrongPassword; return a }

// createAccount creates an account, and returns its owner's attempt from an address.
func (s *loginScenario) createAccount(ctx context.Context, address string) (loginAttempt, error) {
	owner := loginAttempt{address, newRandomID() + "@example.com", newRandomID()}
	_, err := callAuth(ctx, s.emu, "accounts", fmt.Sprintf(`{"email": %q, "password": %q}`, owner.email, owner.password))
	return owner, err
}

// runSharedAddress has each user mistype twice, which a limit of 5 by address would reject.
func (s *loginScenario) runSharedAddress(ctx context.Context, r *Report) error {
	users := make([]loginAttempt, officeUserCount)
	for i := range users {
		var err error
		if users[i], err = s.createAccount(ctx, "192.0.2.10"); err != nil {
			return err
		}
	}
	if err := s.sendWrongPasswords(ctx, r, 2*officeUserCount, 2*officeUserCount, func(i int) loginAttempt { return users[i%officeUserCount] }); err != nil {
		return err
	}
	return s.expectSignIn(ctx, r, users...)
}

func (s *loginScenario) runSingleAttacker(ctx context.Context, r *Report) error {
	owner, err := s.createAccount(ctx, "192.0.2.20")
	if err != nil {
		return err
	}
	if err := s.sendWrongPasswords(ctx, r, accountIPGuessCount, accountIPLimit, newSpoofedAttempts(owner.email)); err != nil {
		return err
	}
	return s.expectSignIn(ctx, r, owner)
}

func (s *loginScenario) runUnknownAccount(ctx context.Context, r *Report) error {
	return s.sendWrongPasswords(ctx, r, accountIPGuessCount, accountIPLimit, newSpoofedAttempts(newRandomID()+"@example.com"))
}

// newSpoofedAttempts returns one attacker's attempts, each with a forged address and
// another variant of email.
func newSpoofedAttempts(email string) func(int) loginAttempt {
	variants := []string{email, strings.ToUpper(email), " " + email + " "}
	return func(i int) loginAttempt {
		return loginAttempt{address: fmt.Sprintf("10.0.0.%d, 203.0.113.66", i), email: variants[i%len(variants)]}
	}
}

func (s *loginScenario) runDistributedAttack(ctx context.Context, r *Report) error {
	owner, err := s.createAccount(ctx, "192.0.2.30")
	if err != nil {
		return err
	}
	if earlier := s.sendAttempt(ctx, owner); earlier.status != strconv.Itoa(http.StatusOK) {
		return fmt.Errorf("the owner's earlier sign-in: %v", earlier)
	}
	if err := s.sendWrongPasswords(ctx, r, singleKeyGuessCount, singleKeyLimit, func(i int) loginAttempt { return owner.withAddress(fmt.Sprint("198.51.100.", i)) }); err != nil {
		return err
	}
	return s.expectSignIn(ctx, r, owner)
}

func (s *loginScenario) runPasswordSpray(ctx context.Context, r *Report) error {
	return s.sendWrongPasswords(ctx, r, singleKeyGuessCount, singleKeyLimit, func(int) loginAttempt {
		return loginAttempt{address: "203.0.113.99", email: newRandomID() + "@example.com"}
	})
}

// sendWrongPasswords sends count wrong passwords, of which expectedChecked must reach Auth.
func (s *loginScenario) sendWrongPasswords(ctx context.Context, r *Report, count, expectedChecked int, newAttempt func(int) loginAttempt) error {
	results, err := s.sendAttempts(ctx, count, func(i int) loginAttempt { return newAttempt(i).withWrongPassword() })
	failed, failures := results.countOthers("401", "429")
	r.expectEqual("checked, 401", results.count("401"), expectedChecked)
	r.expectEqual("rejected, 429", results.count("429"), count-expectedChecked)
	r.expectEqual("other statuses", failed, 0)
	r.Notes = append(r.Notes, s.logs.appendLastError(failures)...)
	return err
}

func (s *loginScenario) expectSignIn(ctx context.Context, r *Report, owners ...loginAttempt) error {
	results, err := s.sendAttempts(ctx, len(owners), func(i int) loginAttempt { return owners[i] })
	_, failures := results.countOthers("200")
	r.expectEqual("owners signed in", results.count("200"), len(owners))
	r.Notes = append(r.Notes, s.logs.appendLastError(failures)...)
	return err
}

func (s *loginScenario) sendAttempts(ctx context.Context, count int, newAttempt func(int) loginAttempt) (*statusCounts, error) {
	results := new(statusCounts)
	return results, s.runParallel(ctx, "responses", count, loginParallelism, func(ctx context.Context, i int) error {
		results.add(s.sendAttempt(ctx, newAttempt(i)))
		return nil
	})
}

// sendAttempt reports the status "200" only if the response has tokens, and "401" only if
// its body equals that of every other 401.
func (s *loginScenario) sendAttempt(ctx context.Context, a loginAttempt) callResult {
	credentials := fmt.Sprintf(`{"email": %q, "password": %q}`, a.email, a.password)
	code, response, err := postJSON(ctx, s.emu.URL("login"), credentials, caller{address: a.address}.setHeaders)
	body := strings.TrimSpace(string(response))
	if code == http.StatusUnauthorized {
		s.firstUnauthorized.Do(func() { s.unauthorizedBody = body })
	}
	switch {
	case err != nil:
		return callResult{message: err.Error()}
	case code == http.StatusOK && !strings.Contains(body, `"idToken"`):
		return callResult{message: "200 without tokens: " + body}
	case code == http.StatusUnauthorized && body != s.unauthorizedBody:
		return callResult{message: "401 with a different body: " + body}
	}
	return callResult{status: strconv.Itoa(code), message: body}
}
