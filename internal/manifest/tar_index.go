package manifest

import (
	"fmt"
	"sync"

	"github.com/speechfeed/speechfeed/internal/catalog"
)

// Manifests list a shard's rows together, so few shards need to be remembered.
const rememberedTars = 256

// tarIndex finds the audio in tars that a manifest's rows point into. It is safe for concurrent use.
type tarIndex struct {
	scan *scan
	// key gives the name that rows know a member by, or "" if it is not audio.
	key func(name string) string

	mu   sync.Mutex
	tars map[string]func() (map[string]probedMember, error)
}

type probedMember struct {
	source catalog.Source
	err    error
}

func (s *scan) indexTars(key func(name string) string) *tarIndex {
	return &tarIndex{scan: s, key: key, tars: map[string]func() (map[string]probedMember, error){}}
}

// audio describes the first of the named members that the tar has.
func (x *tarIndex) audio(tar string, keys ...string) (catalog.Source, error) {
	x.mu.Lock()
	if len(x.tars) > rememberedTars {
		clear(x.tars)
	}
	x.mu.Unlock()
	members, err := openOnce(&x.mu, x.tars, tar, func() (map[string]probedMember, error) { return x.probe(tar) })
	if err != nil {
		return catalog.Source{}, err
	}
	for _, key := range keys {
		if found, ok := members[key]; ok {
			return found.source, found.err
		}
	}
	return catalog.Source{}, unreadable(tar, fmt.Errorf("it has no audio member for %s", keys[0]))
}

func (x *tarIndex) probe(tar string) (map[string]probedMember, error) {
	a, err := x.scan.openTar(tar)
	if err != nil {
		return nil, err
	}
	defer a.Close()
	members := map[string]probedMember{}
	for _, m := range a.members {
		if key := x.key(m.name); key != "" {
			source, err := a.audio(m)
			members[key] = probedMember{source, err}
		}
	}
	return members, nil
}
