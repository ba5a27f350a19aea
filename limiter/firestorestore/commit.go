package firestorestore

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"cloud.google.com/go/firestore"

	"github.com/fnguard/fnguard/internal/firestoredb"
	"github.com/fnguard/fnguard/limiter/driver"
)

// A document's fields, besides its expiry.
const (
	recordField       = "record"
	blockedUntilField = "blockedUntil"
	// writeIDsField lists the ids of the latest commits. Google's client resends a
	// commit whose reply was lost, and then reports a conflict with that very commit.
	writeIDsField = "writeIds"

	writeIDSize = 8
	maxWriteIDs = 32
)

// document is one key's state during a commit.
type document struct {
	snapshot *firestore.DocumentSnapshot
	record   driver.Record
	before   []byte // the encoded record, before any change
	writeIDs []byte
	err      error
}

// commitBatch serves a batch with one read and at most one write. That takes one
// round trip less than a transaction, and holds no lock in between. It returns the
// updates that err applies to, having completed the others.
func (s *Store) commitBatch(ctx context.Context, batch []*update) (_ []*update, err error) {
	docs, now, err := s.readDocuments(ctx, batch)
	if err != nil {
		return batch, err
	}
	writeID := make([]byte, writeIDSize)
	_, _ = rand.Read(writeID) // it never fails
	batch = slices.DeleteFunc(batch, func(u *update) bool {
		records := make([]*driver.Record, len(u.keys))
		for i, key := range u.keys {
			if doc := docs[key]; doc.err != nil || u.writeID != nil && bytes.Contains(doc.writeIDs, u.writeID) {
				u.done <- doc.err
				return true
			}
			records[i] = &docs[key].record
		}
		u.writeID = writeID
		u.change(now, records)
		return false
	})

	var writes []firestoredb.Write
	for _, doc := range docs {
		if after := doc.record.Encode(); !bytes.Equal(after, doc.before) {
			writes = append(writes, firestoredb.Write{Ref: doc.snapshot.Ref, UpdateTime: doc.snapshot.UpdateTime, Fields: doc.buildFields(now, after, writeID)})
		}
	}
	if _, err = firestoredb.WriteIfUnchanged(ctx, s.client, writes...); err == nil || errors.Is(err, firestoredb.ErrConflict) {
		s.replyCount.Add(1)
	}
	return batch, err
}

// readDocuments returns the batch's documents by key, and Firestore's time.
func (s *Store) readDocuments(ctx context.Context, batch []*update) (map[string]*document, driver.Micros, error) {
	docs := map[string]*document{}
	var refs []*firestore.DocumentRef
	for _, u := range batch {
		for _, key := range u.keys {
			if docs[key] == nil {
				docs[key], refs = new(document), append(refs, s.client.Collection(firestoredb.RateLimits).Doc(key))
			}
		}
	}
	snapshots, err := s.client.GetAll(ctx, refs)
	if err != nil {
		return nil, 0, err
	}
	s.replyCount.Add(1)
	now := driver.At(snapshots[0].ReadTime)
	for _, snapshot := range snapshots {
		doc, fields := docs[snapshot.Ref.ID], snapshot.Data()
		stored, _ := fields[recordField].([]byte)
		// A corrupt record reads as empty, until a write replaces it.
		if err := doc.record.Decode(string(stored)); errors.Is(err, driver.ErrNewerFormat) {
			doc.err = fmt.Errorf("document %s: %w", snapshot.Ref.ID, err)
		}
		doc.record.Prune(now)
		doc.snapshot, doc.before = snapshot, doc.record.Encode()
		doc.writeIDs, _ = fields[writeIDsField].([]byte)
	}
	return docs, now, nil
}

func (d *document) buildFields(now driver.Micros, record, writeID []byte) map[string]any {
	fields := map[string]any{
		recordField:             record,
		firestoredb.ExpiryField: time.UnixMicro(int64(max(d.record.Expires(), now))),
		writeIDsField:           slices.Concat(writeID, d.writeIDs[:min(len(d.writeIDs), (maxWriteIDs-1)*writeIDSize)]),
	}
	// An omitted field has no index entry to write.
	if d.record.BlockedUntil > 0 && !d.record.BlockIsExact {
		fields[blockedUntilField] = time.UnixMicro(int64(d.record.BlockedUntil))
	} else if d.snapshot.Exists() {
		fields[blockedUntilField] = firestore.Delete
	}
	return fields
}

func wrapError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("firestore: %w", err)
}
