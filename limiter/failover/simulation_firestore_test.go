package failover_test

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/fnguard/fnguard/internal/wait"
	"github.com/fnguard/fnguard/limiter/driver"
)

// simulatedFirestore models package firestorestore: the updates that wait on an
// instance share one read, and one write on condition that nothing has changed.
type simulatedFirestore struct {
	schedule    *schedule
	clockOffset time.Duration
	documents   map[string]document
}

type document struct {
	record  string
	version int
}

type update struct {
	keys   []string
	change func(driver.Micros, []*driver.Record)
	done   chan error
}

type updateQueue struct {
	sync.Mutex
	updates   []update
	isRunning bool
}

func (f *simulatedFirestore) reset(s *schedule, random *rand.Rand) {
	*f = simulatedFirestore{schedule: s, clockOffset: chooseClockOffset(random), documents: map[string]document{}}
}

func (f *simulatedFirestore) Do(ctx context.Context, req *driver.Request) (driver.Result, error) {
	result := new(driver.Result)
	if err := f.Update(ctx, req, func(now driver.Micros, records []*driver.Record) { *result = driver.Apply(now, req, records) }); err != nil {
		return driver.Result{}, err
	}
	result.Store = "firestore"
	return *result, nil
}

func (f *simulatedFirestore) Update(ctx context.Context, req *driver.Request, change func(driver.Micros, []*driver.Record)) error {
	queue, done := &getInstance(ctx).updates, make(chan error, 1)
	queue.Lock()
	if queue.updates = append(queue.updates, update{req.Keys, change, done}); !queue.isRunning {
		queue.isRunning = true
		go f.serveQueue(ctx, queue)
	}
	queue.Unlock()
	updateErr, err := wait.Receive(ctx, done, 4*time.Second, nil)
	return cmp.Or(updateErr, err)
}

var errConflict = errors.New("conflict")

func (f *simulatedFirestore) serveQueue(ctx context.Context, queue *updateQueue) {
	var batch []update
	for {
		time.Sleep(time.Nanosecond) // so that the last caller has taken its next step
		queue.Lock()
		batch, queue.updates = append(batch, queue.updates...), nil
		queue.isRunning = len(batch) > 0
		queue.Unlock()
		if len(batch) == 0 {
			return
		}
		if err := f.commitBatch(ctx, batch); !errors.Is(err, errConflict) {
			for _, u := range batch {
				u.done <- err
				time.Sleep(time.Nanosecond)
			}
			batch = nil
		}
	}
}

func (f *simulatedFirestore) readDocuments(ctx context.Context, kind uint64) (read map[string]document, now driver.Micros, err error) {
	err = f.schedule.network.exchange(ctx, toFirestore, kind, func() {
		f.schedule.mu.Lock()
		defer f.schedule.mu.Unlock()
		read, now = maps.Clone(f.documents), driver.At(getClock(f.clockOffset))
	})
	return read, now, err
}

func (f *simulatedFirestore) decodeRecord(doc document, now driver.Micros) *driver.Record {
	record := new(driver.Record)
	if err := record.Decode(doc.record); err != nil {
		f.schedule.reportViolation("Firestore holds %x: %v", doc.record, err)
	}
	record.Prune(now)
	return record
}

func (f *simulatedFirestore) commitBatch(ctx context.Context, batch []update) error {
	read, now, err := f.readDocuments(ctx, 1)
	if err != nil {
		return err
	}
	records, writes := map[string]*driver.Record{}, map[string]string{}
	for _, u := range batch {
		var own []*driver.Record
		for _, key := range u.keys {
			if records[key] == nil {
				records[key] = f.decodeRecord(read[key], now)
				writes[key] = string(records[key].Encode())
			}
			own = append(own, records[key])
		}
		u.change(now, own)
	}
	for key, before := range writes {
		if writes[key] = string(records[key].Encode()); writes[key] == before {
			delete(writes, key)
		}
	}
	if len(writes) == 0 {
		return nil
	}

	var conflict error
	err = f.schedule.network.exchange(ctx, toFirestore, 2, func() {
		f.schedule.mu.Lock()
		defer f.schedule.mu.Unlock()
		for key := range writes {
			if f.documents[key].version != read[key].version {
				conflict = errConflict
				return
			}
		}
		for key, record := range writes {
			f.documents[key] = document{record, read[key].version + 1}
		}
		if f.schedule.network.getDuplicateDelay() > 0 { // a resent commit that is not recognised
			conflict = errConflict
		}
	})
	return cmp.Or(err, conflict)
}

func (f *simulatedFirestore) ForEachBlock(ctx context.Context, visit func(string, driver.Micros) error) error {
	read, now, err := f.readDocuments(ctx, 3)
	for _, key := range slices.Sorted(maps.Keys(read)) {
		if record := f.decodeRecord(read[key], now); err == nil && record.BlockedUntil > 0 {
			err = visit(key, record.BlockedUntil-now)
		}
	}
	return err
}
