package tokens

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/fnguard/fnguard/callable"
)

const (
	// Google publishes a key hours before it signs with it.
	refreshInterval = time.Hour
	// maxKeyAge is how long keys remain usable while every refresh fails.
	maxKeyAge = 24 * time.Hour
	// Unknown key ids, or an outage, cause at most one fetch per interval.
	minFetchInterval            = time.Minute
	minFetchIntervalWithoutKeys = time.Second
	fetchTimeout                = 5 * time.Second
)

var errNoKeys = callable.Errorf(callable.Unavailable, "Tokens cannot be verified at the moment.")

// keySet holds the public keys at a URL. It fetches them during a request,
// because an instance has no CPU between requests.
type keySet struct {
	url string
	now func() time.Time

	mu          sync.Mutex
	keys        jose.JSONWebKeySet
	fetchedAt   time.Time
	nextFetchAt time.Time
	fetchErr    error
}

func newKeySet(url string, now func() time.Time) *keySet {
	return &keySet{url: url, now: now}
}

func (*keySet) getAlgorithm() string { return string(jose.RS256) }

func (s *keySet) getKey(ctx context.Context, id string) (any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.now()
	needsRefresh := len(s.keys.Key(id)) == 0 || now.Sub(s.fetchedAt) >= refreshInterval
	if needsRefresh && !now.Before(s.nextFetchAt) {
		s.refresh(ctx)
	}
	if !s.isUsable() {
		return nil, fmt.Errorf("%w: %w", errNoKeys, s.fetchErr)
	}
	found := s.keys.Key(id)
	if len(found) == 0 {
		return nil, fmt.Errorf("unknown key id %.64q", id)
	}
	return found[0].Key, nil
}

func (s *keySet) isUsable() bool {
	return s.now().Sub(s.fetchedAt) < maxKeyAge
}

func (s *keySet) refresh(ctx context.Context) {
	var keys jose.JSONWebKeySet
	if keys, s.fetchErr = fetchKeys(ctx, s.url); s.fetchErr == nil {
		s.keys, s.fetchedAt = keys, s.now()
	}
	interval := minFetchIntervalWithoutKeys
	if s.isUsable() {
		interval = minFetchInterval
	}
	s.nextFetchAt = s.now().Add(interval)
}

func fetchKeys(ctx context.Context, url string) (keys jose.JSONWebKeySet, err error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return keys, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return keys, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&keys)
	if err != nil || len(keys.Keys) == 0 {
		return keys, errors.Join(fmt.Errorf("no keys at %s (%s)", url, response.Status), err)
	}
	return keys, nil
}
