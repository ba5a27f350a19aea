package firestoredb_test

import (
	"errors"
	"testing"
	"time"

	"github.com/fnguard/fnguard/internal/firestoredb"
	"github.com/fnguard/fnguard/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestWriteIfUnchanged(t *testing.T) {
	db := testenv.Firestore(t)
	newWrite := func(id string, updateTime time.Time, value int) firestoredb.Write {
		return firestoredb.Write{Ref: db.Doc("docs/" + id), UpdateTime: updateTime, Fields: map[string]any{"value": value}}
	}
	created, err := firestoredb.WriteIfUnchanged(t.Context(), db, newWrite("a", time.Time{}, 1))
	if err != nil {
		t.Fatal(err)
	}
	firstUpdateTime := created[0].UpdateTime
	if _, err := firestoredb.WriteIfUnchanged(t.Context(), db, newWrite("a", firstUpdateTime, 2), newWrite("b", time.Time{}, 2)); err != nil {
		t.Fatal(err)
	}

	for name, staleWrite := range map[string]firestoredb.Write{
		"created": newWrite("b", time.Time{}, 3),
		"changed": newWrite("a", firstUpdateTime, 3),
		"deleted": newWrite("missing", firstUpdateTime, 3),
	} {
		if _, err := firestoredb.WriteIfUnchanged(t.Context(), db, newWrite("c", time.Time{}, 3), staleWrite); !errors.Is(err, firestoredb.ErrConflict) {
			t.Errorf("document %s since the read: got %v, expected ErrConflict", name, err)
		}
	}
	docs, err := db.Collection("docs").Documents(t.Context()).GetAll()
	if err != nil || len(docs) != 2 || docs[0].Data()["value"] != int64(2) || docs[1].Data()["value"] != int64(2) {
		t.Errorf("got %d documents, %v; expected only a and b, with value 2", len(docs), err)
	}
}
