package driver_test

import (
	"encoding/hex"
	"errors"
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"github.com/fnguard/fnguard/limiter/driver"
)

const minute = driver.Micros(60e6)

// storedV1 is a record in format 1. Users have such bytes in Redis and
// Firestore, so every later release must read them as they are read here.
const storedV1 = "010100a4f5785d94194300099fa25c941943000062a25c941943000000000000004000a4f5785d94194300000000000000000000000000000000" +
	"000000000000224000000000000008400025edb05c94194300000000389c8c4100099fa25c941943003f0da45c941943" +
	"2819112124e7244300000000389c8c410000000000001c40000000000000f03f000e89a95c9419430000000000001c40" +
	"541cd75c6fd0204300000000389c8c4100000000000000000000000000000000"

func TestFormatVersion1(t *testing.T) {
	expected := driver.Record{
		Suspended: true, BlockedUntil: 1_800_000_900e6, CheckpointID: 1_800_000_001e6, DecodedCheckpointID: 1_800_000_001e6,
		BaseID: 1_800_000_000e6,
		Counters: []driver.Counter{
			{ID: driver.NewID(driver.Sliding, minute, ""), UnsyncedCount: 3, Entries: []driver.Entry{{Expires: 1_800_000_030e6, Count: 7}, {Expires: 1_800_000_061e6, Count: 2}}},
			{ID: driver.NewID(driver.Bucket, minute, "pace"), UpdatedAt: 1_800_000_001e6, Entries: []driver.Entry{{Expires: 1_800_000_007e6, Count: 60e6}}},
		},
	}
	if got := hex.EncodeToString(expected.Encode()); got != storedV1 {
		t.Errorf("encoded as %s", got)
	}
	stored, _ := hex.DecodeString(storedV1)
	var got driver.Record
	if err := got.Decode(string(stored)); err != nil || !reflect.DeepEqual(got, expected) {
		t.Errorf("decoded as %+v, %v", got, err)
	}
}

func FuzzDecode(f *testing.F) {
	stored, _ := hex.DecodeString(storedV1)
	for size := range len(stored) + 1 {
		f.Add(string(stored[:size]))
	}
	rule := driver.Rule{ID: driver.NewID(driver.Sliding, minute, ""), Limit: 30}
	req := &driver.Request{Amount: 1, Keys: []string{"key"}, Checks: []driver.Check{{Rule: rule}}}
	f.Fuzz(func(t *testing.T, stored string) {
		var record driver.Record
		if record.Decode(stored) != nil && !reflect.DeepEqual(record, driver.Record{}) {
			t.Fatalf("the error left %+v behind", record)
		}
		driver.Apply(1_800_000_002e6, req, []*driver.Record{&record})
	})
}

func TestDecodeDistinguishesANewerFormatFromCorruption(t *testing.T) {
	stored, _ := hex.DecodeString(storedV1)
	for value, isNewer := range map[string]bool{
		"\x02": true, "\x02" + string(stored[1:]): true, "\xff" + string(stored[1:]): true,
		"17": false, "\x00" + string(stored[1:]): false, string(stored[:60]): false,
	} {
		if err := new(driver.Record).Decode(value); err == nil || errors.Is(err, driver.ErrNewerFormat) != isNewer {
			t.Errorf("%.8q: got %v", value, err)
		}
	}
}

func TestASlidingWindowsLogStaysSmall(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rule := driver.Rule{ID: driver.NewID(driver.Sliding, minute, ""), Limit: 1e9}
		record, now := new(driver.Record), driver.Micros(1_800_000_000e6)
		for range 100 {
			now += driver.Micros(rapid.Int64Range(1, int64(minute/4)).Draw(t, "gap"))
			driver.Apply(now, &driver.Request{Amount: 1, Checks: []driver.Check{{Rule: rule}}}, []*driver.Record{record})
			if entries := record.Counters[0].Entries; len(entries) > 11 {
				t.Fatalf("the log is %v; expected at most 11 entries", entries)
			}
		}
	})
}
