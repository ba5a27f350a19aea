// Package numbers writes and reads integers as little-endian doubles, which
// Redis's Lua reads fastest.
package numbers

import (
	"encoding/binary"
	"math"
)

// Sizes in bytes.
const (
	Size              = 8        // of one number
	CounterHeaderSize = 3 * Size // of the part of a stored counter that a charge changes
)

// Append appends numbers to b.
func Append(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(float64(n)))
	}
	return b
}

// A Reader takes numbers from the start of Rest. Once Corrupt, it returns zeros.
type Reader struct {
	Rest    string
	Corrupt bool
}

// Next reads a number, which must be an integer from 0 to 2^53.
func (r *Reader) Next() int64 {
	if !r.Require(len(r.Rest) >= Size) {
		return 0
	}
	f := math.Float64frombits(binary.LittleEndian.Uint64([]byte(r.Rest[:Size])))
	r.Rest = r.Rest[Size:]
	if !r.Require(f >= 0 && f <= 1<<53 && f == math.Trunc(f)) {
		return 0
	}
	return int64(f)
}

// Require discards the rest of the input unless ok.
func (r *Reader) Require(ok bool) bool {
	if !ok {
		r.Rest, r.Corrupt = "", true
	}
	return ok
}
