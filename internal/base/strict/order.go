package strict

import (
	"cmp"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// KeepOrder turns the keys and values at a path into a list of single pairs, in the order in which they are
// written. The step "*" stands for each item of a list. Keys whose order the file does not tell, since a
// setting or an alias brought them, are left as they are.
func (d *Document) KeepOrder(path ...string) {
	d.Value = keepOrder(d.Value, d.root, path)
}

// KeysAt lists the keys of the map at a path in the order in which they are written, those
// that << brings in first and those that settings add last. It may hold a key twice, or one that is gone.
func (d *Document) KeysAt(path ...string) []string {
	keys := d.writtenKeys(path)
	for _, s := range d.settings {
		switch restOfSetting, restOfPath := afterCommonSteps(s.Path, path); {
		case len(restOfSetting) == 0:
			keys = s.written.writtenKeys(restOfPath)
		case len(restOfPath) == 0:
			keys = append(keys, restOfSetting[0])
		}
	}
	return keys
}

func (d *Document) writtenKeys(path []string) (keys []string) {
	node := d.root
	for _, step := range path {
		_, next := child(resolved(node), step)
		if resolved(node).Kind == yaml.MappingNode {
			eachPair(node, func(key string, value *yaml.Node) {
				if key == step {
					next = value
				}
			})
		}
		if next == nil {
			return nil
		}
		node = next
	}
	eachPair(node, func(key string, _ *yaml.Node) { keys = append(keys, key) })
	return keys
}

func resolved(node *yaml.Node) *yaml.Node { return cmp.Or(node.Alias, node) }

// eachPair visits a map's keys so that the later of two wins. A list stands for the maps of a <<.
func eachPair(node *yaml.Node, visit func(key string, value *yaml.Node)) {
	node = resolved(node)
	if node.Kind == yaml.SequenceNode {
		for _, item := range slices.Backward(node.Content) {
			eachPair(item, visit)
		}
		return
	}
	for _, merging := range []bool{true, false} {
		for pair := range slices.Chunk(node.Content, 2) {
			switch isMerge := pair[0].ShortTag() == "!!merge"; {
			case isMerge && merging:
				eachPair(pair[1], visit)
			case !isMerge && !merging:
				visit(pair[0].Value, pair[1])
			}
		}
	}
}

func keepOrder(value any, node *yaml.Node, path []string) any {
	switch nested := value.(type) {
	case []any:
		for i := 0; len(path) > 0 && path[0] == "*" && i < len(nested); i++ {
			if _, item := child(node, strconv.Itoa(i)); item != nil {
				nested[i] = keepOrder(nested[i], item, path[1:])
			}
		}
	case map[string]any:
		if len(path) == 0 {
			return pairsInOrder(nested, node)
		}
		if _, item := child(node, path[0]); item != nil && nested[path[0]] != nil {
			nested[path[0]] = keepOrder(nested[path[0]], item, path[1:])
		}
	}
	return value
}

func pairsInOrder(entries map[string]any, node *yaml.Node) any {
	var pairs []any
	for i := 0; node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
		if value, present := entries[node.Content[i].Value]; present {
			pairs = append(pairs, map[string]any{node.Content[i].Value: value})
		}
	}
	if len(pairs) != len(entries) {
		return entries
	}
	return pairs
}
