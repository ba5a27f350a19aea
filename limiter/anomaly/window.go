package anomaly

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
)

// A fingerprint is a 48-bit hash of a category or a tenant. Zero means none.
type fingerprint uint64

func hashName(name string) fingerprint {
	if name == "" {
		return 0
	}
	sum := sha256.Sum256([]byte(name))
	return fingerprint(binary.BigEndian.Uint64(sum[:]) >> 16)
}

// A window lists entries, oldest first.
type window []windowEntry

type windowEntry struct {
	at          millis
	fingerprint fingerprint
	flags       int // 0 to 9; each detector gives it its own meaning
}

// keepAfter returns the entries later than start.
func (w window) keepAfter(start millis) window {
	for len(w) > 0 && w[0].at <= start {
		w = w[1:]
	}
	return w
}

func (w window) findIndex(f fingerprint) int {
	return slices.IndexFunc(w, func(entry windowEntry) bool { return entry.fingerprint == f })
}

// add appends entry and keeps the latest size entries.
func (w window) add(entry windowEntry, size int) window {
	w = append(w, entry)
	return w[max(0, len(w)-size):]
}

// touch adds entry and removes any earlier entry with its fingerprint. It reports
// whether there was none.
func (w window) touch(entry windowEntry, size int) (_ window, isNew bool) {
	i := w.findIndex(entry.fingerprint)
	if i >= 0 {
		w = slices.Delete(w, i, i+1)
	}
	return w.add(entry, size), i < 0
}
