package tokens

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

func TestConcurrentVerificationsAreCoalesced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		parseCount := 0
		cache := newTokenCache(time.Now, func(ctx context.Context, _ string) (jwt.MapClaims, error) {
			parseCount++
			time.Sleep(time.Second)
			return jwt.MapClaims{"sub": "alice", "exp": float64(time.Now().Unix() + 60)}, ctx.Err()
		})
		results := make(chan error)
		verify := func(ctx context.Context) {
			_, err := cache.verify(ctx, "token")
			results <- err
		}
		firstCtx, cancel := context.WithCancel(t.Context())
		go verify(firstCtx)
		synctest.Wait()
		for range 100 {
			go verify(t.Context())
		}
		cancel()
		if err := <-results; !errors.Is(err, context.Canceled) {
			t.Errorf("the cancelled caller got %v", err)
		}
		for range 100 {
			if err := <-results; err != nil {
				t.Error(err)
			}
		}
		if parseCount != 1 {
			t.Errorf("%d verifications, expected 1", parseCount)
		}
	})
}
