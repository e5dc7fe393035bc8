package manifest

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/index/probe"
)

// Most manifests list a shard's rows together, so few shards need to be remembered.
const rememberedTars = 256

// tarIndex finds the audio and the arrays in tars that a manifest's rows point into. It is safe for concurrent use.
type tarIndex struct {
	scan *scan
	// key gives the name that rows know a member by, or "" if it is neither.
	key func(name string) string

	mu sync.Mutex
	// tars has, for each tar that is remembered, a function that reads it once and returns its members by key.
	tars map[string]func() (map[string]probedMember, error)
	// recent lists the tars that may yet be forgotten, oldest first.
	recent []string
	// seen has every tar that was ever asked for.
	seen map[string]bool
	// scattered is set once a forgotten tar is wanted again. From then on all are
	// kept, or each row of a sorted or shuffled manifest would cost its whole tar.
	scattered bool
}

type probedMember struct {
	source catalog.Source
	err    error
}

func (s *scan) indexTars(key func(name string) string) *tarIndex {
	return &tarIndex{scan: s, key: key, tars: map[string]func() (map[string]probedMember, error){}, seen: map[string]bool{}}
}

var errNoMember = errors.New("it has no audio member")

// find describes the first of the named members that the tar has.
func (x *tarIndex) find(tar string, keys ...string) (catalog.Source, error) {
	x.makeRoomFor(tar)
	members, err := openOnce(&x.mu, x.tars, tar, func() (map[string]probedMember, error) { return x.probe(tar) })
	if err != nil {
		return catalog.Source{}, err
	}
	for _, key := range keys {
		if found, ok := members[key]; ok {
			return found.source, found.err
		}
	}
	return catalog.Source{}, probe.Unreadable(tar, fmt.Errorf("%w for %s", errNoMember, keys[0]))
}

// makeRoomFor forgets the oldest tar if this is a new one and too many are remembered.
func (x *tarIndex) makeRoomFor(tar string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	switch {
	case x.scattered || x.tars[tar] != nil:
	case x.seen[tar]:
		x.scattered = !slices.Contains(x.recent, tar)
	default:
		x.seen[tar] = true
		x.recent = append(x.recent, tar)
		if len(x.recent) > rememberedTars {
			delete(x.tars, x.recent[0])
			x.recent = x.recent[1:]
		}
	}
}

func (x *tarIndex) probe(tar string) (map[string]probedMember, error) {
	a, err := x.scan.openTar(tar)
	if err != nil {
		return nil, err
	}
	defer a.Close()
	members := map[string]probedMember{}
	for _, m := range a.members {
		key := x.key(m.name)
		if _, repeated := members[key]; repeated {
			members[key] = probedMember{err: probe.Unreadable(a.path, fmt.Errorf("it has more than one member for %s: give each its own name", key))}
		} else if key != "" {
			source, err := a.describe(m)
			members[key] = probedMember{source, err}
		}
	}
	return members, nil
}
