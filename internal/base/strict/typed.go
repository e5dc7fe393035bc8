package strict

import (
	"regexp"

	"go.yaml.in/yaml/v3"
)

var leadingZero = regexp.MustCompile(`^[-+]?0[0-9]`)

// Typed returns a value that no field gives a type, with each unquoted scalar as the bool, integer, float64 or
// string that it looks like. One such as 007 stays a string, and keeps its zeros.
func Typed(value any) any {
	switch value := value.(type) {
	case map[string]any:
		typed := make(map[string]any, len(value))
		for key, item := range value {
			typed[key] = Typed(item)
		}
		return typed
	case Ordered:
		typed := make(Ordered, len(value))
		for i, pair := range value {
			typed[i] = Pair{pair.Key, Typed(pair.Value)}
		}
		return typed
	case []any:
		typed := make([]any, len(value))
		for i, item := range value {
			typed[i] = Typed(item)
		}
		return typed
	case unquoted:
		var typed any
		node := yaml.Node{Kind: yaml.ScalarNode, Value: string(value)}
		if node.ShortTag() == "!!timestamp" || leadingZero.MatchString(node.Value) || node.Decode(&typed) != nil {
			return string(value)
		}
		return typed
	}
	return value
}
