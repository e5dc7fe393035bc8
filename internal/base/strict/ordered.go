package strict

import (
	"maps"
	"reflect"
	"slices"
	"unsafe"

	"go.yaml.in/yaml/v3"
)

// Ordered stands in for a map whose keys keep the order in which they were written. See [Document.OrderMaps].
type Ordered []Pair

// A Pair is one entry of an [Ordered].
type Pair struct {
	Key   string
	Value any
}

// MarshalYAML writes it as a map again.
func (o Ordered) MarshalYAML() (any, error) {
	var flat []any
	for _, pair := range o {
		flat = append(flat, pair.Key, pair.Value)
	}
	node := new(yaml.Node)
	err := node.Encode(flat)
	return &yaml.Node{Kind: yaml.MappingNode, Content: node.Content}, err
}

// mapNodes has the node of each map, by the map's identity, which lasts wherever an alias or a setting puts it.
type mapNodes map[unsafe.Pointer]*yaml.Node

func identityOf(entries map[string]any) unsafe.Pointer {
	return reflect.ValueOf(entries).UnsafePointer()
}

// OrderMaps makes an [Ordered] of each map for which chosen is true, given the keys that
// lead to it, without positions in lists. Keys that settings have added come last.
func (d *Document) OrderMaps(chosen func(keys []string) bool) {
	for _, s := range d.settings {
		maps.Copy(d.mapNodes, s.written.mapNodes)
	}
	d.Value = d.mapNodes.order(d.Value, nil, chosen)
}

func (n mapNodes) order(value any, keys []string, chosen func([]string) bool) any {
	switch nested := value.(type) {
	case []any:
		for i, item := range nested {
			nested[i] = n.order(item, keys, chosen)
		}
	case map[string]any:
		for key, item := range nested {
			nested[key] = n.order(item, append(keys, key), chosen)
		}
		if chosen(keys) {
			return n.pairsOf(nested)
		}
	}
	return value
}

func (n mapNodes) pairsOf(entries map[string]any) Ordered {
	pairs, left := Ordered{}, maps.Clone(entries)
	take := func(key string, _ *yaml.Node) {
		if value, present := left[key]; present {
			pairs = append(pairs, Pair{key, value})
			delete(left, key)
		}
	}
	if node := n[identityOf(entries)]; node != nil {
		eachPair(node, take)
	}
	for _, key := range slices.Sorted(maps.Keys(left)) {
		take(key, nil)
	}
	return pairs
}
