// Package strict reads the YAML that users write: jobs and toolkit configs.
//
// Keys keep their case, an unknown key is an error that suggests the nearest
// known one, and a quoted number means the same as a bare one. Errors carry the
// path of keys, which the document turns into a line number.
//
// Call [Parse], and then [Document.Decode] with a struct that has yaml tags and holds the
// defaults. Code that checks the values afterwards says where a wrong one stands with [At]
// or [Errorf], and passes that error through [Document.Locate].
package strict

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/speechfeed/speechfeed/internal/base/textfile"
)

// Limits on a document, counted after its aliases are expanded.
const (
	maxBytes  = 4 << 20
	maxValues = 500_000
	maxDepth  = 64
)

// Document is a parsed YAML file.
type Document struct {
	// Value is made of map[string]any, []any, nil and scalars.
	Value any

	// name is the file's, for errors.
	name string
	// root keeps the line numbers that Value lacks.
	root     *yaml.Node
	mapNodes mapNodes
	// settings are those that have changed Value since, in order.
	settings []Setting
}

// An unquoted scalar stays text until a field gives it a type, so
// that a folder named 007 keeps its zeros.
type unquoted string

// MarshalYAML writes it without quotes again.
func (u unquoted) MarshalYAML() (any, error) {
	return &yaml.Node{Kind: yaml.ScalarNode, Value: string(u)}, nil
}

// Parse reads data, which errors call name.
func Parse(name string, data []byte) (*Document, error) {
	if len(data) > maxBytes {
		return nil, fmt.Errorf("%s has %d bytes, over the limit of %d for a YAML file", name, len(data), maxBytes)
	}
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	// Files that were joined have a byte order mark where each began, which YAML would take for part of a key.
	root, err := onlyDocument(name, []byte(strings.ReplaceAll(text, "\n\uFEFF", "\n")))
	if err != nil {
		return nil, err
	}
	document := &Document{name: name, root: root, mapNodes: mapNodes{}}
	document.Value, err = (&expander{mapNodes: document.mapNodes}).expand(document.root, 0)
	if err != nil {
		return nil, fmt.Errorf("%s:%w", name, err)
	}
	return document, nil
}

// onlyDocument allows further documents if they are empty, as after a closing "---".
func onlyDocument(name string, data []byte) (root *yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, fmt.Errorf("%s is empty", name)
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, fmt.Errorf("%s is not valid YAML: %w%s", name, err, likelyCause(data))
		case root == nil:
			root = document.Content[0]
		case document.Content[0].ShortTag() != "!!null":
			return nil, fmt.Errorf("%s:%d: a second YAML document starts here: remove the --- before it", name, document.Content[0].Line)
		}
	}
}

// keyWithBadColon matches a key that a full-width colon follows, or a colon without its space.
var keyWithBadColon = regexp.MustCompile(`^ *(- )?\w+(：|:[\w.\[{"'])`)

// likelyCause points at JSON lines, and at what looks right in an editor but YAML does not take.
func likelyCause(data []byte) string {
	if first, rest, _ := bytes.Cut(data, []byte("\n")); json.Valid(first) && bytes.HasPrefix(rest, []byte("{")) {
		return " (it holds JSON lines: if it is a manifest, write a job that names it under data)"
	}
	number := 0
	for line := range bytes.Lines(data) {
		number++
		switch {
		case bytes.HasPrefix(bytes.TrimLeft(line, " "), []byte("\t")):
			return fmt.Sprintf(" (line %d is indented with a tab: use spaces)", number)
		case bytes.HasPrefix(line, []byte("```")):
			return fmt.Sprintf(" (line %d is a Markdown fence: remove it)", number)
		case keyWithBadColon.Match(line):
			return fmt.Sprintf(" (line %d needs a plain colon and a space after its key)", number)
		case bytes.Contains(line, []byte(":\u00a0")):
			return fmt.Sprintf(" (line %d has a no-break space after a colon: use a plain space)", number)
		}
	}
	return ""
}

// Decode is the package's [Decode] on the whole document, with located errors.
func (d *Document) Decode(into any) error {
	return d.Locate(Decode(d.Value, into))
}

// Locate puts the file, and the line that err's path of keys leads to, before err.
func (d *Document) Locate(err error) error {
	if err == nil {
		return nil
	}
	var keyed *keyError
	if !errors.As(err, &keyed) {
		return fmt.Errorf("%s: %w", d.blameSettings(d.name, nil), err)
	}
	node, line := d.root, d.root.Line
	for _, step := range keyed.path {
		if label, value := child(node, step); value != nil {
			node, line = value, label.Line
		}
	}
	return fmt.Errorf("%s: %w", d.blameSettings(fmt.Sprintf("%s:%d", d.name, line), keyed.path), err)
}

// child returns the node that one step of a path leads to, and the node that names it. Both are nil if there is none.
func child(node *yaml.Node, step string) (label, value *yaml.Node) {
	if node.Kind == yaml.SequenceNode {
		if i, err := strconv.Atoi(step); err == nil && 0 <= i && i < len(node.Content) {
			return node.Content[i], node.Content[i]
		}
		return nil, nil
	}
	for i := 0; i+1 < len(node.Content); i += 2 {
		if node.Content[i].Value == step {
			return node.Content[i], node.Content[i+1]
		}
	}
	return nil, nil
}

// An expander turns nodes into the plain values of [Document.Value], and resolves aliases and merges.
// Its errors start with a line number.
type expander struct {
	// values counts the nodes so far, each as often as aliases repeat it.
	values   int
	mapNodes mapNodes
}

func (e *expander) expand(node *yaml.Node, depth int) (any, error) {
	e.values++
	if e.values > maxValues || depth > maxDepth {
		return nil, fmt.Errorf("%d: over the limit of %d values or %d levels of nesting", node.Line, maxValues, maxDepth)
	}
	if sign := swallowedSign(node); sign != "" {
		return nil, fmt.Errorf("%d: YAML gives a bare %s a meaning of its own: to write the sign itself, put it in quotes, as %[2]q", node.Line, sign)
	}
	switch {
	case node.Kind == yaml.AliasNode:
		return e.expand(node.Alias, depth+1)
	case node.Kind == yaml.MappingNode:
		return e.expandMap(node, depth)
	case node.Kind == yaml.SequenceNode:
		list := make([]any, len(node.Content))
		for i, item := range node.Content {
			value, err := e.expand(item, depth+1)
			if err != nil {
				return nil, err
			}
			list[i] = value
		}
		return list, nil
	case node.ShortTag() == "!!null":
		return nil, nil
	case node.Style == 0:
		return unquoted(node.Value), nil
	default:
		return node.Value, nil
	}
}

// swallowedSign returns the sign that was meant as text where YAML has read it as syntax and found no
// fault, or "". In "space: |" it starts a block with no lines, and in "[a, !, b]" it is a tag on b.
func swallowedSign(node *yaml.Node) string {
	switch {
	case node.Style&yaml.LiteralStyle != 0 && node.Value == "":
		return "|"
	case node.Style&yaml.FoldedStyle != 0 && node.Value == "":
		return ">"
	case strings.HasPrefix(node.Tag, "!,"):
		return "!"
	}
	return ""
}

// isInvisible reports whether r looks like a space or like nothing, though YAML takes it for a letter.
func isInvisible(r rune) bool {
	return r != ' ' && unicode.In(r, unicode.Zs, unicode.Cf)
}

// expandMap lets a map's own keys win over those that << brings in, and an earlier << over a later one.
func (e *expander) expandMap(node *yaml.Node, depth int) (any, error) {
	entries := make(map[string]any)
	e.mapNodes[identityOf(entries)] = node
	var inherited []any
	for i := 0; i+1 < len(node.Content); i += 2 {
		key := node.Content[i]
		value, err := e.expand(node.Content[i+1], depth+1)
		if err != nil {
			return nil, err
		}
		if at := strings.IndexFunc(key.Value, isInvisible); at >= 0 {
			// Where other keys are allowed, this one would be passed over, and so would all that such a space indents.
			r, _ := utf8.DecodeRuneInString(key.Value[at:])
			return nil, fmt.Errorf("%d: key %q holds the invisible character %U, as text that was pasted often does: type the line again, with plain spaces", key.Line, key.Value, r)
		}
		if key.ShortTag() == "!!merge" {
			inherited = append(inherited, asList(value)...)
			continue
		}
		if earlier, twice := entries[key.Value]; twice && !reflect.DeepEqual(earlier, value) {
			return nil, fmt.Errorf("%d: key %q is set twice, to different values: keep one", key.Line, key.Value)
		}
		entries[key.Value] = value
	}
	for _, parent := range inherited {
		defaults, isMap := parent.(map[string]any)
		if !isMap && parent != nil {
			return nil, fmt.Errorf("%d: << takes keys and values, as in <<: *name; got %s", node.Line, describe(parent))
		}
		for key, value := range defaults {
			if _, set := entries[key]; !set {
				entries[key] = value
			}
		}
	}
	return entries, nil
}
