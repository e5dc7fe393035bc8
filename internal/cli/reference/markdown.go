package main

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
)

const introduction = `<!-- Made from the doc comments of the code by: go generate ./internal/cli/reference -->

# Job reference

Every key of a [job](jobs.md). A key without a default is unset, 0 or false unless its meaning says otherwise.

[Top level](#top-level) · [data](#data) · [stages](#stages) · [recipes](#recipes)
`

// A page is the reference as it is written.
type page struct {
	bytes.Buffer
	heading string
	// homes has, for each row so far, the heading under which it stands.
	homes map[string]string
}

func (e *everything) markdown() []byte {
	p := &page{homes: map[string]string{}}
	p.WriteString(introduction)
	p.topLevel(e.native)

	p.section("##", "`data`", "An entry is a path, or these keys and its [format's](data.md#formats) options.")
	p.table(e.dataEntry.keys)
	p.section("###", "Group", "An item of `data` that has the key `data` itself is a [group](batching.md#groups).")
	p.table(e.group.keys)
	p.variants("Format ", slices.DeleteFunc(slices.Clone(e.formats), func(v variant) bool { return v.keys == nil }))

	p.section("##", "Stages", linksTo(e.stages)+"\n\nA [stage](stages.md) is its name, alone or with options. Every stage has this one:")
	p.table([]key{e.when})
	p.variants("", e.stages)

	shared, own := e.recipeKeys()
	p.section("##", "Recipes", linksTo(e.recipes)+"\n\nA recipe's job file has "+strings.Join(shared, ", ")+" of the [top level](#top-level), and these. The tables that follow list the keys of `config`.")
	p.table(own)
	p.variants("", e.recipes)

	p.section("##", "PaddleSpeech's preprocessing", "The entries of `preprocess_config.process`, by their `type`.")
	p.variants("Type ", e.transforms)
	return p.Bytes()
}

// recipeKeys divides the keys of a recipe's job file into those that a native job has too, and the others.
func (e *everything) recipeKeys() (shared []string, own []key) {
	for _, k := range e.recipeFile.keys {
		if e.native.index(k.name) >= 0 {
			shared = append(shared, code(k.name))
		} else {
			own = append(own, k)
		}
	}
	return shared, own
}

// topLevel gives each key that holds keys a section of its own.
func (p *page) topLevel(native *object) {
	var rows, sections []key
	for _, k := range native.keys {
		if inner, suffix := k.form.nested(); inner != nil {
			sections = append(sections, k)
			k.form = &form{label: fmt.Sprintf("[%s](#%s)", cmp.Or(map[string]string{"[]": "list"}[suffix], "keys"), k.name)}
		}
		rows = append(rows, k)
	}
	p.section("##", "Top level", "")
	p.table(rows)
	for _, k := range sections {
		inner, _ := k.form.nested()
		p.section("###", code(k.name), "")
		p.table(slices.DeleteFunc(slices.Clone(inner.keys), func(k key) bool { return k.apart }))
		if apart := slices.DeleteFunc(slices.Clone(inner.keys), func(k key) bool { return !k.apart }); len(apart) > 0 {
			p.section("###", code(k.name)+" for recipes", "These keys exist so that recipes can equal their toolkits. A native job may use them, but seldom needs to.")
			p.table(apart)
		}
	}
}

func (p *page) section(level, heading, text string) {
	p.heading = heading
	fmt.Fprintf(p, "\n%s %s\n", level, heading)
	if text != "" {
		fmt.Fprintf(p, "\n%s\n", text)
	}
}

func (p *page) variants(prefix string, variants []variant) {
	for _, v := range variants {
		if v.modes != nil {
			v.text += " Its `mode` is " + v.modes.String() + "."
		}
		if v.open {
			v.text += " Other keys are ignored."
		}
		p.section("###", prefix+code(v.name), v.text)
		p.table(v.keys)
	}
}

// table lists the keys. Where many stand unchanged in an earlier table, it points there for them.
func (p *page) table(keys []key) {
	const fewestToPoint = 7
	keys = flatten("", keys)
	home, repeated := "", 0
	for _, k := range keys {
		home = cmp.Or(home, p.homes[k.field+k.row()])
		if home != "" && p.homes[k.field+k.row()] == home {
			repeated++
		}
	}
	var rows, others []string
	for _, k := range keys {
		switch id := k.field + k.row(); {
		case repeated < fewestToPoint || p.homes[id] != home:
			rows, p.homes[id] = append(rows, k.row()), cmp.Or(p.homes[id], p.heading)
		case !strings.Contains(k.name, "."):
			others = append(others, code(k.name))
		}
	}
	if rows != nil {
		fmt.Fprintf(p, "\n| key | type | default | meaning |\n| --- | --- | --- | --- |\n%s", strings.Join(rows, ""))
	}
	if others != nil {
		fmt.Fprintf(p, "\nAs in %s: %s.\n", linkTo(home), strings.Join(others, ", "))
	}
}

// flatten puts the keys that a key holds behind it, as outer.inner.
func flatten(prefix string, keys []key) (flat []key) {
	for _, k := range keys {
		k.name = prefix + k.name
		flat = append(flat, k)
		if inner, suffix := k.form.nested(); inner != nil {
			flat = append(flat, flatten(k.name+suffix+".", inner.keys)...)
		}
	}
	return flat
}

// nested returns the keys that a form can hold, with "[]" if they are in a list and ".NAME" if in a map.
func (f *form) nested() (inner *object, suffix string) {
	switch {
	case f.item != nil:
		return f.item.object, "[]"
	case f.entry != nil:
		inner, _ = f.entry.nested()
		return inner, ".NAME"
	case f.either != nil:
		return f.either[1].nested()
	default:
		return f.object, ""
	}
}

func (k key) row() string {
	text := k.text
	if f := cmp.Or(k.form.item, k.form); f.label == "" {
		for _, c := range f.choices {
			if c.text != "" {
				text += "<br>" + code(c.value) + ": " + c.text
			}
		}
	}
	if o := k.form.object; o != nil && o.open {
		text += " Other keys are ignored."
	}
	preset := presetText(reflect.ValueOf(k.preset))
	if k.required {
		preset = "required"
	}
	return fmt.Sprintf("| `%s` | %s | %s | %s |\n", k.name, k.form, preset, strings.ReplaceAll(text, "|", `\|`))
}

func presetText(v reflect.Value) string {
	switch {
	case !v.IsValid():
		return ""
	case v.CanFloat() && math.IsInf(v.Float(), 1):
		return "no limit"
	case v.Kind() == reflect.Slice:
		return code(strings.ReplaceAll(fmt.Sprint(v), " ", ", "))
	case v.Kind() == reflect.String:
		return code(v.String())
	case v.CanFloat():
		return strings.Replace(fmt.Sprintf("%.7g", v.Float()), "e-0", "e-", 1)
	default:
		return fmt.Sprint(v)
	}
}

func (f *form) String() string {
	var names []string
	switch {
	case f.label != "":
		return f.label
	case f.item != nil:
		return "list of " + f.item.String()
	case f.entry != nil:
		return "names, each with " + f.entry.String()
	case f.object != nil:
		return "keys"
	case f.definition == countKind:
		return integerKind
	case f.definition != "":
		return f.definition
	}
	for _, c := range f.choices {
		names = append(names, code(c.value))
	}
	for _, alternative := range f.either {
		names = append(names, alternative.String())
	}
	if last := len(names) - 1; last > 0 {
		return strings.Join(names[:last], ", ") + " or " + names[last]
	}
	return names[0]
}

func code(text string) string { return "`" + text + "`" }

func linkTo(heading string) string {
	return fmt.Sprintf("[%s](#%s)", heading, strings.NewReplacer("`", "", " ", "-").Replace(strings.ToLower(heading)))
}

func linksTo(variants []variant) string {
	var links []string
	for _, v := range variants {
		links = append(links, linkTo(code(v.name)))
	}
	return strings.Join(links, " · ")
}
