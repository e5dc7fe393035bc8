package strict

import (
	"strconv"

	"go.yaml.in/yaml/v3"
)

// KeepOrder turns the keys and values at a path into a list of single pairs, in the order in which they are
// written. The step "*" stands for each item of a list. Keys whose order the file does not tell, since a
// setting or an alias brought them, are left as they are.
func (d *Document) KeepOrder(path ...string) {
	d.Value = keepOrder(d.Value, d.root, path)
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
