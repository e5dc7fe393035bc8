// Package omegaconf reads configs that are written for OmegaConf, as NeMo's are.
//
//	top := omegaconf.New()
//	err := top.Merge(file.Value, file)
//	var size int
//	top.Get("train_ds").Get("batch_size").Decode(&size)
//	err = top.Err()
//
// A value is resolved only when it is asked for, so the parts of a config that nobody
// reads may hold ???, cycles and resolvers. The first fault is kept for [Node.Err],
// with its file and line. From then on every value reads as unset.
package omegaconf

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/speechfeed/speechfeed/internal/base/strict"
)

const (
	// missingMark stands for a value that the user must fill in.
	missingMark = "???"
	// maxDepth bounds nesting, which interpolations can make endless.
	maxDepth = 64
)

// A Node is a value of a config, or the place of one that is unset.
type Node struct {
	config *config
	// parent is the map or the list that holds it, or nil for the top.
	parent *Node
	// At most one of entries, items and scalar is set. keys has those of entries, in the order written.
	entries map[string]*Node
	keys    []string
	items   []*Node
	scalar  any
	// document and path say where it was last written.
	document *strict.Document
	path     []string
	// resolving is set while its interpolation is followed, so that a cycle shows.
	resolving bool
}

// A config is what the nodes of one tree share.
type config struct {
	top *Node
	err error
	// steps counts the values that have been asked for, and depth the interpolations that are being followed.
	steps, depth int
}

// New returns the top of an empty config.
func New() *Node {
	top := &Node{config: new(config), entries: map[string]*Node{}}
	top.config.top = top
	return top
}

// Merge lays keys and values, which a document has at a path, over the node. Maps are merged, and all else is replaced.
func (n *Node) Merge(value any, document *strict.Document, path ...string) error {
	layer := n.child(value, document, path)
	if layer.entries == nil {
		layer.Fail(errors.New("expected a config, which is a YAML file or keys and values"))
	}
	n.merge(layer)
	return n.Err()
}

// Include returns a file's content, as if it were written in the node's place.
func (n *Node) Include(document *strict.Document) *Node {
	return n.parent.child(document.Value, document, nil)
}

// child builds the node of a value that n is to hold.
func (n *Node) child(value any, document *strict.Document, path []string) *Node {
	made := &Node{config: n.config, parent: n, document: document, path: path}
	switch nested := value.(type) {
	case map[string]any:
		made.entries = make(map[string]*Node, len(nested))
		for key, item := range nested {
			made.entries[key] = made.child(item, document, made.pathTo(key))
		}
	case []any:
		made.items = make([]*Node, len(nested))
		for i, item := range nested {
			made.items[i] = made.child(item, document, made.pathTo(strconv.Itoa(i)))
		}
	default:
		made.scalar = value
	}
	return made
}

func (n *Node) pathTo(step string) []string { return slices.Concat(n.path, []string{step}) }

func (n *Node) merge(layer *Node) {
	n.Keys()
	for _, key := range layer.Keys() {
		old, added := n.entries[key], layer.entries[key]
		if old != nil && added.entries != nil && old.isInterpolated() {
			old = old.copyOfTarget()
		}
		switch {
		case old == nil:
			n.keys = append(n.keys, key)
		case old.entries != nil && added.entries != nil:
			old.merge(added)
			added = old
		case added.isMissing():
			continue
		}
		n.entries[key], added.parent = added, n
	}
	if n.document == nil {
		n.document, n.path = layer.document, layer.path
	}
}

// copyOfTarget lets keys be laid over the map that an interpolation names, and leaves that map as it is.
// One that cannot be resolved is simply replaced, since nobody has asked for it.
func (n *Node) copyOfTarget() *Node {
	earlier := n.config.err
	target := n.resolve()
	n.config.err = earlier
	return target.copyInto(n.parent)
}

func (n *Node) copyInto(parent *Node) *Node {
	made := *n
	made.parent, made.keys, made.entries, made.items = parent, slices.Clone(n.keys), maps.Clone(n.entries), slices.Clone(n.items)
	if !n.count() {
		return n.unset()
	}
	for key, entry := range made.entries {
		made.entries[key] = entry.copyInto(&made)
	}
	for i, item := range made.items {
		made.items[i] = item.copyInto(&made)
	}
	return &made
}

// Keys lists those of a map in the order written, and none for any other value.
func (n *Node) Keys() []string {
	// Few maps are asked for their order, and the document must be searched for it.
	if len(n.keys) < len(n.entries) {
		unlisted := maps.Clone(n.entries)
		for _, key := range slices.Concat(n.document.KeysAt(n.path...), slices.Sorted(maps.Keys(unlisted))) {
			if unlisted[key] != nil {
				n.keys = append(n.keys, key)
				delete(unlisted, key)
			}
		}
	}
	return n.keys
}

// UnorderedKeys is [Node.Keys] in alphabetical order, which is quicker.
func (n *Node) UnorderedKeys() []string { return slices.Sorted(maps.Keys(n.entries)) }

// Get returns a map's value, resolved. It is unset if the key is absent, or if the map is.
func (n *Node) Get(key string) *Node {
	if n.IsSet() && n.entries == nil {
		n.Fail(errors.New("expected keys and values"))
	}
	if entry := n.entries[key]; entry != nil {
		return entry.resolve()
	}
	return &Node{config: n.config, parent: n, document: n.document, path: n.pathTo(key)}
}

// Items returns those of a list, resolved. Any other value that is set stands for a list of one.
func (n *Node) Items() []*Node {
	if n.IsSet() && !n.IsList() {
		return []*Node{n}
	}
	items := make([]*Node, len(n.items))
	for i, item := range n.items {
		items[i] = item.resolve()
	}
	return items
}

// IsSet is false for a value that is null or absent.
func (n *Node) IsSet() bool { return n.scalar != nil || n.IsMap() || n.IsList() }

// IsMap reports whether it holds keys and values.
func (n *Node) IsMap() bool { return n.entries != nil }

// IsList reports whether it is a list.
func (n *Node) IsList() bool { return n.items != nil }

// IsEmpty reports whether it is unset, or a map or a list of nothing.
func (n *Node) IsEmpty() bool { return n.scalar == nil && len(n.entries)+len(n.items) == 0 }

// Decode is [strict.Decode] on the value with all that it holds resolved. It leaves into as it is if the value is unset.
func (n *Node) Decode(into any) { n.Fail(strict.Decode(n.plain(0), into)) }

// Text returns a single value as it is written, or "" if it is unset.
func (n *Node) Text() (text string) {
	n.Decode(&text)
	return text
}

func (n *Node) plain(depth int) any {
	switch {
	case depth > maxDepth:
		n.Failf("it holds itself, or is nested over %d deep", maxDepth)
		return nil
	case n.IsMap():
		entries := map[string]any{}
		for _, key := range n.UnorderedKeys() {
			entries[key] = n.Get(key).plain(depth + 1)
		}
		return entries
	case n.IsList():
		items := []any{}
		for _, item := range n.Items() {
			items = append(items, item.plain(depth+1))
		}
		return items
	default:
		return n.scalar
	}
}

// Fail records that the value is at fault, unless err is nil or an earlier fault is known.
func (n *Node) Fail(err error) {
	if err == nil || n.config.err != nil {
		return
	}
	for _, step := range slices.Backward(n.path) {
		err = strict.At(err, step)
	}
	n.config.err = n.document.Locate(err)
}

// Failf is [Node.Fail] with a message.
func (n *Node) Failf(format string, args ...any) { n.Fail(fmt.Errorf(format, args...)) }

// Err returns the first fault of the whole config.
func (n *Node) Err() error { return n.config.err }
