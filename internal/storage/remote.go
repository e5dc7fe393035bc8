package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// A service is one kind of server. It says where a request goes and signs it, and all else is common to all.
// Each call is one attempt, whose error is tried again unless it is [permanent].
type service interface {
	// get returns the reply to a ranged request, if that is a success.
	get(ctx context.Context, part filePart) (*http.Response, error)
	// listPage returns some of a folder's members, from a cursor that is empty at first.
	listPage(ctx context.Context, folder remotePath, cursor string) (page, error)
}

// A filePart is some bytes of a remote file.
type filePart struct {
	remotePath
	offset, length int64
	// version is the [Info.Modified] that the reader expects, or 0 if it wants the latest.
	version int64
}

// header returns the headers that ask for the part.
func (p filePart) header() http.Header {
	// Ranges count the bytes as they are stored.
	return http.Header{"Range": {fmt.Sprintf("bytes=%d-%d", p.offset, p.offset+p.length-1)}, "Accept-Encoding": {"identity"}}
}

// A page is part of a listing. next is empty on the last.
type page struct {
	members []member
	next    string
}

// A member's name is relative to its folder, and ends in a slash if it is a folder itself.
type member struct{ name, version string }

// remote is the backend of URLs.
type remote struct {
	store *Store
	// allowed has the only remote folders that a restricted store reads.
	allowed []remotePath
	client  *client
	// services makes each scheme's on first use, so that no credentials are looked for without need.
	services map[string]*lazyService
	cache    *diskCache // nil if there is none
}

func newRemote(store *Store, allowed []remotePath) *remote {
	r := &remote{store: store, allowed: allowed, client: newClient(&store.monitor.requests, store.limits.idleTimeout)}
	lazily := func(newService func(*client) (service, error)) *lazyService {
		return &lazyService{newService: func() (service, error) { return newService(r.client) }, made: make(chan struct{})}
	}
	web := lazily(func(c *client) (service, error) { return newWeb(c, r.parseAllowed), nil })
	r.services = map[string]*lazyService{
		"http": web, "https": web, "s3": lazily(newS3), "gs": lazily(newGCS), "az": lazily(newAzure), "hf": lazily(newHub),
	}
	return r
}

// A lazyService is made apart from the read that first needs it, since a login may keep that waiting.
type lazyService struct {
	newService func() (service, error)
	start      sync.Once
	// made is closed once service and err are set.
	made    chan struct{}
	service service
	err     error
}

func (l *lazyService) get(ctx context.Context) (service, error) {
	l.start.Do(func() {
		go func() {
			defer close(l.made)
			l.service, l.err = l.newService()
		}()
	})
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-l.made:
		return l.service, l.err
	}
}

// parseAllowed parses a URL, and refuses one that the store may not read.
func (r *remote) parseAllowed(address string) (remotePath, error) {
	at, err := parseRemotePath(address)
	if err == nil && !r.store.local.unrestricted && !slices.ContainsFunc(r.allowed, func(folder remotePath) bool { return folder.holds(at) }) {
		err = ErrNotAllowed
	}
	return at, err
}

func (r *remote) route(ctx context.Context, address string) (service, remotePath, error) {
	at, err := r.parseAllowed(address)
	if err != nil {
		return nil, at, err
	}
	server, err := r.services[at.scheme].get(ctx)
	return server, at, err
}

// readAt fills p from offset, or with as much as the file has there, in one request if all goes well.
// The version that it expects may be 0. Whether the file has that one is for the caller to check.
func (r *remote) readAt(ctx context.Context, address string, version int64, p []byte, offset int64) (n int, info Info, err error) {
	server, at, err := r.route(ctx, address)
	if err != nil {
		return 0, Info{}, err
	}
	if !at.isHTTP() && at.key == at.prefix() {
		return 0, Info{}, errFolder
	}
	err = r.store.retry(ctx, address, func(ctx context.Context, onData func(bytes int)) error {
		got, now, err := readPart(ctx, server, filePart{at, offset + int64(n), int64(len(p) - n), version}, p[n:], onData)
		if n > 0 && (got > 0 || err == nil) && now != info {
			return permanent{ErrChanged}
		}
		// What a slow reply has brought is kept, or a crowded link would never get to the end.
		if err == nil || got > 0 && ctx.Err() != nil {
			n, info = n+got, now
		}
		return err
	})
	if !errors.Is(err, errPastEnd) {
		return n, info, err
	}
	// Such a refusal does not give the file's version. Unless the file is empty, its first byte does.
	if offset == 0 {
		return 0, Info{}, nil
	}
	_, info, err = r.readAt(ctx, address, version, make([]byte, 1), 0)
	return 0, info, err
}

var errFolder = permanent{fmt.Errorf("it names a folder: %w", fs.ErrNotExist)}

func (r *remote) open(ctx context.Context, address string) (File, error) {
	return r.fetch(ctx, Want{Path: address, Size: minReadAhead}, minReadAhead, maxReadAhead)
}

// stat reads a byte, since a signed URL is signed for GET alone.
func (r *remote) stat(ctx context.Context, address string) (Info, error) {
	_, info, err := r.readAt(ctx, address, 0, make([]byte, 1), 0)
	// Some servers show a folder as an empty object, and a policy for a folder's members does not cover its own name.
	_, isDenied := errors.AsType[denial](err)
	mayBeFolder := errors.Is(err, fs.ErrNotExist) || isDenied || err == nil && info.Size == 0
	if at, _ := parseRemotePath(address); at.isHTTP() || !mayBeFolder {
		return info, err
	}
	_, version, listErr := r.members(ctx, address)
	_, listIsDenied := errors.AsType[denial](listErr)
	switch {
	case errors.Is(listErr, fs.ErrNotExist), listIsDenied && (isDenied || err == nil):
		return info, err
	case listIsDenied:
		return Info{}, fmt.Errorf("no file has that name, and it cannot be listed as a folder: %w", listErr)
	default:
		return Info{Modified: version, Folder: true}, listErr
	}
}

func (r *remote) list(ctx context.Context, folder string) ([]Entry, error) {
	entries, _, err := r.members(ctx, folder)
	slices.SortStableFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries, err
}

// members also returns a hash of the members' versions. Each page has its own time for retries, as a large folder has thousands.
func (r *remote) members(ctx context.Context, folder string) (entries []Entry, version int64, err error) {
	server, at, err := r.route(ctx, folder)
	if err != nil {
		return nil, 0, err
	}
	// Some servers name a folder again on each page that it reaches into.
	seen := map[string]bool{}
	for cursors, cursor := map[string]bool{}, ""; !cursors[cursor]; {
		cursors[cursor] = true
		var got page
		err := r.store.retry(ctx, folder, func(ctx context.Context, _ func(int)) (err error) {
			got, err = server.listPage(ctx, at, cursor)
			return err
		})
		if err != nil {
			return nil, 0, err
		}
		for _, m := range got.members {
			if name, isFolder := strings.CutSuffix(m.name, "/"); name != "" && !seen[m.name] {
				entries, version = append(entries, Entry{Name: name, Folder: isFolder}), version+versionOf(m.name, m.version)
			}
			seen[m.name] = true
		}
		if got.next == "" && len(seen) == 0 && at.key != "" {
			return nil, 0, fs.ErrNotExist
		}
		if got.next == "" {
			return entries, version, nil
		}
		cursor = got.next
	}
	return nil, 0, errors.New("the server's listing goes round in a circle")
}
