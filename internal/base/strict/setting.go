package strict

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A Setting overrides one value of a document, as --set KEY=VALUE does on a command line.
type Setting struct {
	// Path holds the keys and list positions that lead to the value, outermost first. It is never empty.
	Path []string
	// value is like [Document.Value]. Nil removes what the path leads to.
	value any
	// written is the value as a document, which knows the order of its keys.
	written *Document
	// name is what errors call the setting. It lacks the value, which may hold a secret.
	name string
}

// ParseSetting reads a text such as batch.size=8, whose value is YAML.
func ParseSetting(text string) (Setting, error) {
	key, value, hasValue := strings.Cut(text, "=")
	key = strings.TrimSpace(key)
	s := Setting{Path: strings.Split(key, "."), name: "--set " + key}
	switch {
	case !hasValue || slices.Contains(s.Path, ""):
		return s, fmt.Errorf("%s: write KEY=VALUE, with a dot between keys, as in --set batch.size=8", s.name)
	case strings.TrimSpace(value) == "":
		// A shell variable that is not set ends up here.
		return s, fmt.Errorf(`%s: the value is missing: write null to remove the key, or '""' for an empty text`, s.name)
	}
	document, err := Parse("the value", []byte(value))
	if err != nil {
		return s, fmt.Errorf(`%s: %w: put a text in quotes that the shell keeps, as in --set '%s="TEXT"'`, s.name, err, key)
	}
	s.value, s.written = document.Value, document
	return s, nil
}

// Set applies settings to the document's value, in order. From then on, [Document.Locate]
// names a setting in place of a line where the fault lies in that setting's value.
//
// A step of a path is a key in a map. In a list it is a position from 0, where the list's length
// appends, or the name of an item that is written as NAME or as NAME: OPTIONS. As in [Decode], one
// item stands for a list of one. Maps and lists that are missing on the way are made.
func (d *Document) Set(settings ...Setting) error {
	for _, s := range settings {
		change := &change{Setting: s}
		changed, err := change.apply(d.Value, 0)
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		s.Path = change.taken
		d.Value, d.settings = changed, append(d.settings, s)
	}
	return nil
}

// A change is a setting on its way down a document.
type change struct {
	Setting
	// taken is the path so far as errors give it, with a position before each item that was found by its name.
	taken []string
}

// apply returns what becomes of the value that the first depth steps of the path lead to.
func (c *change) apply(value any, depth int) (any, error) {
	if depth == len(c.Path) {
		return c.value, nil
	}
	step := c.Path[depth]
	entries, isMap := value.(map[string]any)
	items, isList := value.([]any)
	_, isKey := entries[step]
	position, notNumber := strconv.Atoi(step)
	switch {
	case notNumber == nil && value == nil:
		return c.applyAt(nil, position, depth)
	case notNumber == nil && !isKey:
		return c.applyAt(asList(value), position, depth)
	case isList:
		return c.applyToNamed(items, depth)
	case isMap:
		return c.applyToKey(entries, depth)
	case value == nil:
		return c.applyToKey(map[string]any{}, depth)
	case isNamed(value, step):
		return c.applyToKey(map[string]any{step: nil}, depth)
	default:
		return nil, fmt.Errorf("%s is the single value %s, so it has no key %q: set it as a whole", c.above(depth), describe(value), step)
	}
}

func (c *change) applyToKey(entries map[string]any, depth int) (any, error) {
	key := c.Path[depth]
	c.taken = append(c.taken, key)
	old, present := entries[key]
	if c.removes(depth) {
		if !present {
			return nil, fmt.Errorf("%s has no key %q to remove", c.above(depth), key)
		}
		delete(entries, key)
		return entries, nil
	}
	changed, err := c.apply(old, depth+1)
	entries[key] = changed
	return entries, err
}

func (c *change) applyAt(items []any, position, depth int) (any, error) {
	c.taken = append(c.taken, strconv.Itoa(position))
	switch {
	case position < 0 || position > len(items) || position == len(items) && c.value == nil:
		return nil, fmt.Errorf("%s has no item %d: positions count from 0, and %d would add one", c.above(depth), position, len(items))
	case c.removes(depth):
		return slices.Delete(items, position, position+1), nil
	case position == len(items):
		items = append(items, nil)
	}
	changed, err := c.apply(items[position], depth+1)
	items[position] = changed
	return items, err
}

func (c *change) applyToNamed(items []any, depth int) (any, error) {
	name := c.Path[depth]
	hasName := func(item any) bool { return isNamed(item, name) }
	position := slices.IndexFunc(items, hasName)
	if position < 0 || slices.ContainsFunc(items[position+1:], hasName) {
		return nil, fmt.Errorf("%s is a list, and has not exactly one item named %q: give an item's position from 0, as in %[1]s.0.%[2]s", c.above(depth), name)
	}
	c.taken = append(c.taken, strconv.Itoa(position))
	if c.removes(depth) {
		return slices.Delete(items, position, position+1), nil
	}
	changed, err := c.apply(items[position], depth)
	items[position] = changed
	return items, err
}

// removes reports whether the step at depth is the one to remove.
func (c *change) removes(depth int) bool { return c.value == nil && depth == len(c.Path)-1 }

// above names the value that the step at depth is taken in.
func (c *change) above(depth int) string {
	if depth == 0 {
		return "the file"
	}
	return strings.Join(c.Path[:depth], ".")
}

// isNamed reports whether an item is the name alone, or a map with the name as its only key.
func isNamed(item any, name string) bool {
	if entries, isMap := item.(map[string]any); isMap {
		_, present := entries[name]
		return present && len(entries) == 1
	}
	return fmt.Sprint(item) == name
}

// blameSettings rewrites the place of an error at path. The last setting that made the faulty value takes
// the place of the file and the line. Otherwise those that changed a part of that value are named beside them.
func (d *Document) blameSettings(place string, path []string) string {
	var involved []string
	for _, s := range slices.Backward(d.settings) {
		restOfSetting, restOfPath := afterCommonSteps(s.Path, path)
		switch {
		case len(restOfSetting) == 0 && s.value != nil:
			return s.name
		case len(restOfPath) == 0:
			involved = slices.Insert(involved, 0, s.name)
		}
	}
	if involved == nil {
		return place
	}
	return place + ", with " + strings.Join(involved, " ")
}

// afterCommonSteps drops the steps that a setting's path and an error's start with. The
// error's has a position 0 wherever one item stood for a list, which the setting's may lack.
func afterCommonSteps(setting, path []string) (restOfSetting, restOfPath []string) {
	for len(setting) > 0 && len(path) > 0 {
		_, notNumber := strconv.Atoi(setting[0])
		switch {
		case setting[0] == path[0]:
			setting, path = setting[1:], path[1:]
		case path[0] == "0" && notNumber != nil:
			path = path[1:]
		default:
			return setting, path
		}
	}
	return setting, path
}
