package storage

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
)

const (
	maxRedirects = 10
	// maxTargets bounds the memory of targets, which are signed URLs of a kilobyte or two.
	maxTargets = 1 << 15
)

// A follower follows redirects, and keeps their targets, since a server that only
// redirects often allows far fewer requests than the store behind it.
//
// A target is kept for the version of the file that it gave. So a reader that wants
// the latest version, or another, never gets a stale one.
type follower struct {
	client *client
	// prepare sees each request on the way before it is sent, and may refuse it or add credentials.
	prepare func(*http.Request) error
	// expectsRedirects is set by the first one. Until then, readers of one file do not wait for each other.
	expectsRedirects atomic.Bool

	mu      sync.Mutex
	targets map[targetKey]string
	// resolving has a channel for each target that a reader is looking for, which is closed when it has done so.
	resolving map[targetKey]chan struct{}
}

type targetKey struct {
	address string
	version int64
}

func newFollower(c *client, prepare func(*http.Request) error) *follower {
	return &follower{client: c, prepare: prepare, targets: map[targetKey]string{}, resolving: map[targetKey]chan struct{}{}}
}

// get asks for a part of the file at an address. Its errors are those of [client.send].
func (f *follower) get(ctx context.Context, address string, part filePart) (*http.Response, error) {
	key := targetKey{address, part.version}
	// The second turn takes the target that another reader has found in place of an expired one.
	for range 2 {
		target, done := f.awaitTarget(ctx, key)
		if target == "" {
			defer done()
			break
		}
		response, _, err := f.follow(ctx, target, part.header())
		if _, isHeld := errors.AsType[*hold](err); err == nil || isHeld {
			return response, err
		}
		f.forget(key, target)
		// A signature that has expired is no fault, so it costs no pause.
		if refused, ok := errors.AsType[*refusal](err); !ok || refused.passes() {
			return nil, err
		}
	}
	response, target, err := f.follow(ctx, address, part.header())
	if err == nil && target != address {
		f.keep(targetKey{address, versionIn(response)}, target)
	}
	return response, err
}

// follow returns the reply at the end of all redirects, and where that is.
func (f *follower) follow(ctx context.Context, address string, header http.Header) (response *http.Response, target string, err error) {
	for range maxRedirects + 1 {
		request, err := newGet(ctx, address, header.Clone())
		if err != nil {
			return nil, "", err
		}
		if login := request.URL.User; login != nil {
			password, _ := login.Password()
			request.SetBasicAuth(login.Username(), password)
		}
		if err := f.prepare(request); err != nil {
			return nil, "", err
		}
		response, err := f.client.send(request)
		refused, ok := errors.AsType[*refusal](err)
		if !ok || refused.status/100 != 3 || refused.header.Get("Location") == "" {
			return response, address, err
		}
		next, err := request.URL.Parse(refused.header.Get("Location"))
		if err != nil || next.Scheme != "http" && next.Scheme != "https" {
			// The header is not quoted, since its signature could not be found again in what is no URL.
			return nil, "", permanent{errors.New("it redirects to an address that is not a valid URL")}
		}
		address = next.String()
	}
	return nil, "", permanent{fmt.Errorf("it redirects more than %d times", maxRedirects)}
}

// awaitTarget returns a target that is kept, or that another reader is about to find.
// If there is none, the caller looks for it, and then calls done.
func (f *follower) awaitTarget(ctx context.Context, key targetKey) (target string, done func()) {
	if key.version == 0 || !f.expectsRedirects.Load() {
		return "", func() {}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if other := f.resolving[key]; other != nil {
		f.mu.Unlock()
		select {
		case <-other:
		case <-ctx.Done():
		}
		f.mu.Lock()
	}
	if f.targets[key] != "" || f.resolving[key] != nil {
		return f.targets[key], func() {}
	}
	mine := make(chan struct{})
	f.resolving[key] = mine
	return "", func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.resolving, key)
		close(mine)
	}
}

func (f *follower) keep(key targetKey, target string) {
	f.expectsRedirects.Store(true)
	f.mu.Lock()
	defer f.mu.Unlock()
	for other := range f.targets {
		if len(f.targets) < maxTargets {
			break
		}
		delete(f.targets, other)
	}
	f.targets[key] = target
}

// forget leaves a newer target alone.
func (f *follower) forget(key targetKey, target string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.targets[key] == target {
		delete(f.targets, key)
	}
}
