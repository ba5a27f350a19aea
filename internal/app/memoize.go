package app

import (
	"sync"
	"sync/atomic"
)

// memoize is like sync.OnceValues, except that it does not cache an error: a
// transient failure, such as missing credentials, must not disable the instance.
func memoize[T any](in *Instance, build func() (T, error)) func() (T, error) {
	var (
		mu     sync.Mutex
		cached atomic.Pointer[T]
	)
	return func() (T, error) {
		if value := cached.Load(); value != nil {
			return *value, nil
		}
		mu.Lock()
		defer mu.Unlock()
		if value := cached.Load(); value != nil {
			return *value, nil
		}
		if in.settingsErr != nil {
			return *new(T), in.settingsErr
		}
		value, err := build()
		if err == nil {
			cached.Store(&value)
		}
		return value, err
	}
}
