package drill

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"cloud.google.com/go/firestore"

	"github.com/fnguard/fnguard/emulator"
	"github.com/fnguard/fnguard/emulator/eventarc"
	"github.com/fnguard/fnguard/internal/firestoredb"
	"github.com/fnguard/fnguard/internal/wait"
)

const (
	erpTrigger  = "onErpUserDocumentCreated"
	shopTrigger = "onShopUserPermissionChanged"

	// Each shopper stays under createOrder's limit of 30 a minute.
	shopperCount  = 3
	orderInterval = 800 * time.Millisecond
)

// burstRun is one event burst, with its own emulator.
type burstRun struct {
	Setup
	BurstOptions
	users     burstUsers
	protected bool
	// timeout ends a run whose events have not drained.
	timeout time.Duration

	emu  *emulator.Fleet
	db   *firestore.Client
	auth *throttledAuth

	// firstSent maps an event's subject to when its first event was first delivered.
	firstSent sync.Map
	result    burstResult
}

func (s *burstRun) run(ctx context.Context) (_ *burstResult, err error) {
	s.Firestore = "" // A running emulator sends its events elsewhere.
	s.emu, err = s.startEmulator(ctx, emulator.Config{Events: eventarc.Options{
		Speed: s.Clock, Duplicates: 0.1, Reorder: 0.3,
		Observe: func(d eventarc.Delivery) { s.firstSent.LoadOrStore(d.Subject, d.Sent) },
	}})
	if err != nil {
		return nil, err
	}
	index, err := startUIDIndex(s.emu.Backends().Firestore.Addr, s.users)
	if err != nil {
		s.emu.Close()
		return nil, err
	}
	defer index.close() // after the instances, whose connections would keep it open
	defer s.emu.Close()
	if s.db, err = firestoredb.ConnectEmulator(ctx, s.emu.Backends().Firestore.Addr, s.emu.Project()); err != nil {
		return nil, err
	}
	defer s.db.Close()
	s.auth = startThrottledAuth(s.emu.Backends().Auth.Addr, s.Quota)
	defer s.auth.close()

	writesPerSecond := s.Quota
	if !s.protected {
		writesPerSecond = 1_000_000
	}
	s.emu.SetEnv("FIREBASE_AUTH_EMULATOR_HOST="+s.auth.addr(), "FIRESTORE_EMULATOR_HOST="+index.addr(),
		"AUTH_WRITES_PER_SECOND="+strconv.Itoa(writesPerSecond), "CIRCUIT_BREAKER_ENABLED="+strconv.FormatBool(s.protected))

	if err := s.seedData(ctx); err != nil {
		return nil, err
	}
	if err := s.runLoad(ctx); err != nil {
		return nil, err
	}
	return &s.result, s.collectResults(ctx)
}

// seedData writes the initial accounts and documents without firing a trigger.
func (s *burstRun) seedData(ctx context.Context) error {
	for _, name := range []string{erpTrigger, shopTrigger, createOrder.function} {
		if s.emu.FunctionStatus(name).Name == "" {
			return fmt.Errorf("function %s of the reference app is not declared", name)
		}
	}
	s.logProgress("Creating %d accounts and their documents", len(s.users))
	events := s.emu.Events()
	if err := events.Subscribe(ctx, nil); err != nil {
		return err
	}
	if err := s.users.createAccounts(ctx, s.emu); err != nil {
		return err
	}
	if err := s.users.commit(ctx, s.db, func(user burstUser) []documentWrite { return user.existing }); err != nil {
		return err
	}
	if err := events.Flush(ctx); err != nil {
		return err
	}
	return events.Subscribe(ctx, s.emu.Functions())
}

// runLoad commits the changes, injects the faults, and waits until every event is acknowledged.
func (s *burstRun) runLoad(ctx context.Context) error {
	// The first caller is an admin, who polls the breaker's status.
	callers := make([]caller, 1+shopperCount)
	for i := range callers {
		var err error
		if callers[i], err = signIn(ctx, s.emu, i == 0); err != nil {
			return err
		}
	}

	s.logProgress("Starting the burst")
	startTime := time.Now()
	loadCtx, cancel := context.WithTimeout(ctx, s.timeout)
	var background sync.WaitGroup
	defer background.Wait()
	defer cancel()
	background.Go(func() { s.showProgress(loadCtx) })
	background.Go(func() { s.killBusyInstance(loadCtx) })
	background.Go(func() { s.injectAuthOutage(loadCtx, callers[0]) })
	background.Go(func() {
		for i := 0; sleep(loadCtx, orderInterval); i++ {
			s.result.orders.add(callers[1+i%shopperCount].call(ctx, s.emu.URL(createOrder.function), createOrder.data()))
		}
	})

	err := s.users.commit(ctx, s.db, func(user burstUser) []documentWrite { return user.changes }, func(user burstUser) []documentWrite { return user.laterChanges })
	if err != nil {
		return err
	}
	err = s.emu.Events().Settle(loadCtx)
	s.result.duration, s.result.isDrained = time.Since(startTime), err == nil
	if loadCtx.Err() != nil {
		return ctx.Err()
	}
	return err
}

func (s *burstRun) showProgress(ctx context.Context) {
	bar := s.newProgressBar("users updated", len(s.users))
	defer bar.Close()
	for sleep(ctx, 250*time.Millisecond) {
		_ = bar.Set(s.auth.countWrittenUsers())
	}
}

// killBusyInstance kills an instance with events in flight, which therefore holds leases.
func (s *burstRun) killBusyInstance(ctx context.Context) {
	for delay := s.computeQuotaDuration(s.Users) / 3; sleep(ctx, delay); delay = 20 * time.Millisecond {
		for _, in := range s.emu.FunctionStatus(erpTrigger).Instances {
			if in.InFlight > 0 && s.emu.Kill(emulator.InstanceID{Function: erpTrigger, Number: in.Number}) == nil {
				s.result.killedInFlightCount = in.InFlight
				return
			}
		}
	}
}

// injectAuthOutage also polls the status callable, which runs in another process, for the
// open breaker.
func (s *burstRun) injectAuthOutage(ctx context.Context, admin caller) {
	if !sleep(ctx, s.computeQuotaDuration(len(s.users))*2/5) {
		return
	}
	s.auth.startOutage(s.Outage)
	type status struct{ Name, State string }
	for end := time.Now().Add(s.Outage); time.Now().Before(end) && !s.result.seenOpen && sleep(ctx, time.Second); {
		var response struct{ CircuitBreakers []status }
		err := json.Unmarshal(admin.call(ctx, s.emu.URL("getCircuitBreakerStatus"), "null").result, &response)
		s.result.seenOpen = err == nil && slices.Contains(response.CircuitBreakers, status{"firebase-auth", "OPEN"})
	}
}

func (s *burstRun) collectResults(ctx context.Context) (err error) {
	r := &s.result
	r.users, r.events = len(s.users), s.emu.Events().Stats()
	r.triggers = []emulator.FunctionStatus{s.emu.FunctionStatus(erpTrigger), s.emu.FunctionStatus(shopTrigger)}
	r.auth = s.auth.close()
	for _, user := range s.users {
		if !user.revoked {
			continue
		}
		if sent, delivered := s.firstSent.Load("documents/" + user.changes[0].path); delivered {
			r.revocations = append(r.revocations, revocation{delivered: sent.(time.Time), written: r.auth.writtenAt[user.uid]})
		}
	}
	if r.correct, err = s.users.countCorrect(ctx, s.emu); err != nil {
		return err
	}
	deadLetters, err := s.db.Collection(firestoredb.DeadLetters).DocumentRefs(ctx).GetAll()
	r.deadLetters = len(deadLetters)
	return err
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	return wait.For(ctx, d) == nil
}
