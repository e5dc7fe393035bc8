package storage

import (
	"context"
	"sync/atomic"

	"golang.org/x/oauth2"
	"golang.org/x/sync/singleflight"
)

// sharedTokens keeps a login's token until it expires. The libraries' calls take no context and queue for one lock,
// so one call at a time runs apart from the reads, which all wait for its outcome. It is safe for concurrent use.
type sharedTokens struct {
	source  oauth2.TokenSource
	latest  atomic.Pointer[oauth2.Token]
	renewal singleflight.Group
}

// get returns a valid token. When ctx ends it returns at once, and the call goes on for the other reads.
func (s *sharedTokens) get(ctx context.Context) (*oauth2.Token, error) {
	if token := s.latest.Load(); token.Valid() {
		return token, nil
	}
	renewed := s.renewal.DoChan("", func() (any, error) {
		token, err := s.source.Token()
		if err == nil {
			s.latest.Store(token)
		}
		return token, err
	})
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case outcome := <-renewed:
		return outcome.Val.(*oauth2.Token), outcome.Err
	}
}
