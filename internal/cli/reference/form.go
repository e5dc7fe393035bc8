package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/recipe"
)

// The kinds of single value. Each is a definition in the schema.
const (
	textKind    = "text"
	booleanKind = "boolean"
	numberKind  = "number"
	integerKind = "integer"
	countKind   = "count"
	// anyKind also takes lists, and keys and values.
	anyKind = "any"
)

// A form says how a value is written. One of its groups of fields is set.
type form struct {
	// definition names a kind of single value, or another form that is described once.
	definition string
	choices    []choice
	// item is that of a list, for which one item may stand.
	item *form
	// entry is that of each value in a map whose names the user chooses.
	entry *form
	// either holds two forms; keys and values come second.
	either []*form
	*object

	// label, if set, is what the reference calls the form.
	label string
}

type choice struct{ value, text string }

// An object is keys and values.
type object struct {
	keys []key
	// open objects let other keys pass, but for those that they refuse.
	open    bool
	refused []string
}

type key struct {
	name, text string
	form       *form
	// preset is the default, or nil.
	preset   any
	required bool
	// apart marks a key that serves a recipe, which the reference lists behind the everyday ones.
	apart bool
	// field names the key's declaration.
	field string
}

// A describer finds forms by reflection, and their texts in the source.
type describer struct {
	recipes  recipe.Forms
	sources  map[string]*source
	problems map[string]bool
}

func newDescriber() *describer {
	return &describer{recipes: recipe.AllForms(), sources: map[string]*source{}, problems: map[string]bool{}}
}

func (d *describer) err() (err error) {
	for _, problem := range slices.Sorted(maps.Keys(d.problems)) {
		err = errors.Join(err, errors.New(problem))
	}
	return err
}

func (d *describer) source(importPath string) *source {
	if d.sources[importPath] == nil {
		var err error
		if d.sources[importPath], err = parseSource(importPath); err != nil {
			d.problems[err.Error()] = true
		}
	}
	return d.sources[importPath]
}

// A place is a type's or a field's declaration.
type place struct{ importPath, name string }

func placeOf(t reflect.Type) place { return place{t.PkgPath(), t.Name()} }

func (p place) String() string { return path.Base(p.importPath) + "." + p.name }

func (d *describer) text(p place) string {
	text := d.source(p.importPath).comments[p.name]
	if text == "" {
		d.problems[fmt.Sprintf("%s needs a doc comment that starts with its name", p)] = true
	}
	return text
}

// objectOf describes the struct that defaults points to.
func (d *describer) objectOf(defaults any) *object {
	return d.object(reflect.ValueOf(defaults).Elem(), place{})
}

// object describes a struct. One without a name is declared at the given place.
func (d *describer) object(v reflect.Value, at place) *object {
	if v.Type().Name() != "" {
		at = placeOf(v.Type())
	}
	o := &object{open: strict.IsOpenEnded(v.Type())}
	for field, value := range v.Fields() {
		switch name := strict.Key(field); {
		case name != "" && field.Tag.Get("refused") == "true":
			o.refused = append(o.refused, name)
		case name != "":
			o.keys = append(o.keys, d.key(field, value, place{at.importPath, at.name + "." + field.Name}))
		case field.Anonymous && value.Kind() == reflect.Struct:
			embedded := d.object(value, at)
			if field.Tag.Get("reference") == "apart" {
				for i := range embedded.keys {
					embedded.keys[i].apart = true
				}
			}
			o.keys, o.refused = append(o.keys, embedded.keys...), append(o.refused, embedded.refused...)
		}
	}
	return o
}

func (d *describer) key(field reflect.StructField, v reflect.Value, at place) key {
	k := key{name: strict.Key(field), text: d.text(at), required: field.Tag.Get("required") == "true", field: at.String()}
	if choices := strict.Choices(field); choices != nil {
		k.form = oneOf(choices...)
	} else if special := d.special(at.String()); special != nil {
		k.form = special
	} else {
		k.form = d.form(v, at)
	}
	if !v.IsZero() && v.Kind() != reflect.Struct {
		k.preset = v.Interface()
	}
	k.liftDefault()
	return k
}

var statedDefault = regexp.MustCompile(" The default is (?:(\\d+)|`(\\w+)`)\\.$")

// liftDefault makes a default of a number or a choice that the text ends with.
func (k *key) liftDefault() {
	stated := statedDefault.FindStringSubmatch(k.text)
	switch {
	case stated == nil:
		return
	case stated[1] != "":
		k.preset, _ = strconv.Atoi(stated[1])
	case slices.ContainsFunc(k.form.choices, func(c choice) bool { return c.value == stated[2] }):
		k.preset = stated[2]
	default:
		return
	}
	k.text = strings.TrimSuffix(k.text, stated[0])
}

func (d *describer) form(v reflect.Value, at place) *form {
	t := v.Type()
	if special := d.special(t.String()); special != nil {
		return special
	}
	switch kind := t.Kind(); {
	case kind == reflect.Interface || kind == reflect.Map || reflect.PointerTo(t).Implements(reflect.TypeFor[strict.Decoder]()):
		d.problems[fmt.Sprintf("%s holds %s, whose forms need a case in special.go", at, t)] = true
		return &form{}
	case kind == reflect.Pointer:
		return d.form(reflect.New(t.Elem()).Elem(), at)
	case kind == reflect.Slice:
		return &form{item: d.form(reflect.New(t.Elem()).Elem(), at)}
	case kind == reflect.Struct:
		return &form{object: d.object(v, at)}
	case kind == reflect.String && t.PkgPath() != "":
		return &form{choices: d.source(t.PkgPath()).constants[t.Name()]}
	default:
		return &form{definition: scalarKind(v)}
	}
}

func scalarKind(v reflect.Value) string {
	switch {
	case v.Kind() == reflect.Bool:
		return booleanKind
	case v.CanFloat():
		return numberKind
	case v.CanInt():
		return integerKind
	case v.CanUint():
		return countKind
	default:
		return textKind
	}
}

func oneOf[T ~string](values ...T) *form {
	f := &form{}
	for _, value := range values {
		f.choices = append(f.choices, choice{value: string(value)})
	}
	return f
}

// with returns the object with further keys, each of which replaces one of its name.
func (o object) with(more ...key) *object {
	o.keys = slices.Clone(o.keys)
	for _, k := range more {
		if i := o.index(k.name); i >= 0 {
			o.keys[i] = k
		} else {
			o.keys = append(o.keys, k)
		}
	}
	return &o
}

func (o object) index(name string) int {
	return slices.IndexFunc(o.keys, func(k key) bool { return k.name == name })
}

// key returns the key of that name in another form, or in its own for nil.
func (o object) key(name string, f *form) key {
	k := o.keys[o.index(name)]
	k.form = cmp.Or(f, k.form)
	return k
}
