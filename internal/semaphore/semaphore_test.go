package semaphore

import "testing"

func TestLimitsEachKeyAndTheTotal(t *testing.T) {
	s := NewKeyed(2, 3)
	assertAcquire := func(key string, expected bool) {
		t.Helper()
		if got := s.TryAcquire(key); got != expected {
			t.Fatalf("TryAcquire(%q) = %v with %v held, expected %v", key, got, s.keyCounts, expected)
		}
	}
	assertAcquire("a", true)
	assertAcquire("a", true)
	assertAcquire("a", false)
	assertAcquire("b", true)
	assertAcquire("c", false)
	s.Release("a")
	assertAcquire("c", true)

	for _, key := range []string{"a", "b", "c"} {
		s.Release(key)
	}
	if len(s.keyCounts) != 0 {
		t.Errorf("idle keys are still stored: %v", s.keyCounts)
	}
}
