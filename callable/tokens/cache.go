package tokens

import (
	"context"
	"fmt"
	"time"

	"github.com/golang-jwt/jwt/v5"
	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"
)

const (
	// maxCachedTokens limits the cache to about 10 MB for each kind of token.
	maxCachedTokens = 4096
	// maxTokenBytes is several times a token with the largest custom claims.
	maxTokenBytes   = 16 << 10
	maxSubjectBytes = 128
)

type validToken struct {
	subject string
	claims  map[string]any
	expires time.Time
}

// tokenCache parses and verifies each valid token once, however many calls send it.
type tokenCache struct {
	parse    parseFunc
	now      func() time.Time
	valid    *lru.Cache[string, *validToken]
	inFlight singleflight.Group
}

func newTokenCache(now func() time.Time, parse parseFunc) *tokenCache {
	valid, _ := lru.New[string, *validToken](maxCachedTokens) // fails only for a size below 1
	return &tokenCache{parse: parse, now: now, valid: valid}
}

func (c *tokenCache) verify(ctx context.Context, token string) (*validToken, error) {
	if len(token) > maxTokenBytes {
		return nil, fmt.Errorf("token has %d bytes; expected at most %d", len(token), maxTokenBytes)
	}
	valid, ok := c.valid.Get(token)
	if !ok {
		// The verification is shared, so a single caller must not cancel it.
		shared := c.inFlight.DoChan(token, func() (any, error) { return c.verifyAndCache(context.WithoutCancel(ctx), token) })
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case result := <-shared:
			if result.Err != nil {
				return nil, result.Err
			}
			valid = result.Val.(*validToken)
		}
	}
	if !c.now().Before(valid.expires) {
		return nil, jwt.ErrTokenExpired
	}
	return valid, nil
}

func (c *tokenCache) verifyAndCache(ctx context.Context, token string) (*validToken, error) {
	if valid, ok := c.valid.Get(token); ok {
		return valid, nil // another verification finished after the cache miss
	}
	claims, err := c.parse(ctx, token)
	if err != nil {
		return nil, err
	}
	subject, _ := claims.GetSubject()
	if subject == "" || len(subject) > maxSubjectBytes {
		return nil, jwt.ErrTokenInvalidSubject
	}
	expires, err := claims.GetExpirationTime()
	if err != nil {
		return nil, err
	}
	valid := &validToken{subject: subject, claims: claims, expires: expires.Time}
	c.valid.Add(token, valid)
	return valid, nil
}
