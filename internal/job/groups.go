package job

import (
	"errors"
	"maps"
	"slices"

	"github.com/speechfeed/speechfeed/internal/base/strict"
)

// groupKey is the key that makes an item of a job's data a group.
const groupKey = "data"

// Entries is a job's data. In a job file groups nest them. Here they are one
// list in the order written, and each entry knows the groups that it lies in.
type Entries []Data

// Group is several entries of `data` that share a weight or constants.
type Group struct {
	// Data lists its entries, which may be groups too.
	Data Entries `yaml:"data" required:"true"`
	// Weight is the group's share, beside the other items of its list. Its own entries divide that among them.
	Weight *float64 `yaml:"weight,omitempty"`
	// Set gives constants to all rows of the group, in place of those that its entries set.
	Set map[string]any `yaml:"set,omitempty"`
}

// Flat returns the group's entries, with its constants and their place in it.
func (g Group) Flat() Entries {
	entries, place := g.Data.WithConstants(g.Set), &groupPlace{weight: g.Weight}
	for i := range entries {
		entries[i].groups = slices.Concat([]*groupPlace{place}, entries[i].groups)
	}
	return entries
}

// WithConstants returns a copy of the entries in which these constants win over their own.
func (e Entries) WithConstants(set map[string]any) Entries {
	entries := slices.Clone(e)
	for i := 0; i < len(entries) && len(set) > 0; i++ {
		entries[i].Set = map[string]any{}
		maps.Copy(entries[i].Set, e[i].Set)
		maps.Copy(entries[i].Set, set)
	}
	return entries
}

// A groupPlace is what remains of a group in its entries. Those of one group hold the same pointer.
type groupPlace struct{ weight *float64 }

// DecodeValue reads one entry or group, or a list of them.
func (e *Entries) DecodeValue(value any) error {
	var items []any
	if err := strict.Decode(value, &items); err != nil {
		return err
	}
	*e = nil
	for i, item := range items {
		entries, err := decodeItem(item)
		if err != nil {
			return strict.At(err, i)
		}
		*e = append(*e, entries...)
	}
	return nil
}

func decodeItem(item any) (Entries, error) {
	if keys, _ := item.(map[string]any); keys[groupKey] == nil {
		var entry Data
		err := strict.Decode(item, &entry)
		return Entries{entry}, err
	}
	var group Group
	if err := strict.Decode(item, &group); err != nil {
		return nil, err
	}
	if len(group.Data) == 0 {
		return nil, strict.At(errors.New("the group is empty: list its entries, or remove it"), groupKey)
	}
	return group.Flat(), checkConstants(group.Set)
}

// MarshalYAML writes what DecodeValue reads.
func (e Entries) MarshalYAML() (any, error) { return e.written(e.Tree()), nil }

func (e Entries) written(branches []Branch) []any {
	items := make([]any, len(branches))
	for i, branch := range branches {
		if branch.Branches == nil {
			items[i] = e[branch.First]
			continue
		}
		items[i] = struct {
			Weight *float64 `yaml:"weight,omitempty"`
			Data   []any    `yaml:"data"`
		}{branch.Weight, e.written(branch.Branches)}
	}
	return items
}

// A Branch is an item of a job's data, or of a group's: one entry, or a group.
type Branch struct {
	// First and End bound the entries that it holds.
	First, End int
	Weight     *float64
	// Branches is nil for an entry.
	Branches []Branch
}

// Tree returns the entries as the job nests them.
func (e Entries) Tree() []Branch { return e.branches(0, len(e), 0) }

// branches divides entries whose groups are the same up to a depth.
func (e Entries) branches(first, end, depth int) (branches []Branch) {
	for first < end {
		branch := Branch{First: first, End: first + 1, Weight: e[first].Weight}
		if group := e[first].groupAt(depth); group != nil {
			for branch.End < end && e[branch.End].groupAt(depth) == group {
				branch.End++
			}
			branch.Weight, branch.Branches = group.weight, e.branches(first, branch.End, depth+1)
		}
		branches, first = append(branches, branch), branch.End
	}
	return branches
}

// groupAt returns nil past the entry's innermost group.
func (d *Data) groupAt(depth int) *groupPlace {
	if depth < len(d.groups) {
		return d.groups[depth]
	}
	return nil
}

// At says that err happened in an entry, by the keys that lead to it in the job file.
func (e Entries) At(err error, entry int) error {
	if err == nil {
		return nil
	}
	var path []any
	for branches := e.Tree(); branches != nil; {
		i := slices.IndexFunc(branches, func(b Branch) bool { return entry < b.End })
		path, branches = append(path, groupKey, i), branches[i].Branches
	}
	return strict.At(err, path...)
}
