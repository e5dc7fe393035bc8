package main

import (
	"bytes"
	"encoding/json"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/speechfeed/speechfeed/internal/base/strict"
)

// A schema is JSON Schema, of draft 7, which editors know best. As in the parser, null stands for an absent key.
type schema = map[string]any

func (e *everything) schema() ([]byte, error) {
	definitions := scalarDefinitions()
	maps.Copy(definitions, schema{
		"native-job": e.native.schema(), "recipe-job": e.recipeJob(),
		dataEntry: e.dataEntrySchema(), stageEntry: e.stageSchema(), processEntry: e.processSchema(),
		dataItem:    schema{"if": schema{"type": "object", "required": []string{"data"}}, "then": e.group.schema(), "else": reference(dataEntry)},
		textOptions: named(e.stages, "tokenize").schema(),
	})
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", " ")
	err := encoder.Encode(schema{
		"$schema": "http://json-schema.org/draft-07/schema#", "title": "speechfeed job", "type": "object",
		// This lets an editor offer the key before the file has it.
		"properties": schema{"recipe": e.recipeFile.key("recipe", nil).schema()},
		"if":         schema{"required": []string{"recipe"}}, "then": reference("recipe-job"), "else": reference("native-job"),
		"definitions": definitions,
	})
	return text.Bytes(), err
}

func reference(definition string) schema { return schema{"$ref": "#/definitions/" + definition} }

// scalarDefinitions take quoted numbers, and any single value for a text.
func scalarDefinitions() schema {
	const whole, exponent = `\d[\d_]*(\.0*)?|[\d_]*\.?\d+[eE]\+?\d+`, `([eE][-+]?\d+)?`
	spelt := func(kind, pattern string) schema {
		return schema{"type": []string{kind, "string", "null"}, "pattern": `^\s*(` + pattern + `)\s*$`, "patternErrorMessage": "Expected type: " + kind + "."}
	}
	count := spelt("integer", `\+?(`+whole+`)`)
	count["minimum"] = 0
	var spellings []string
	for _, spelling := range slices.Sorted(maps.Keys(strict.Booleans)) {
		spellings = append(spellings, anyCase(spelling))
	}
	return schema{
		anyKind:     schema{},
		textKind:    schema{"type": []string{"string", "number", "boolean", "null"}},
		integerKind: spelt("integer", `[-+]?(`+whole+`)`),
		countKind:   count,
		numberKind:  spelt("number", `[-+]?((\d[\d_]*\.?[\d_]*|\.\d[\d_]*)`+exponent+`|\.?`+anyCase("inf")+`(`+anyCase("inity")+`)?)`),
		booleanKind: schema{"anyOf": []schema{spelt("boolean", strings.Join(spellings, "|")), {"enum": []int{0, 1}}}},
	}
}

func anyCase(word string) string {
	return regexp.MustCompile(`[a-z]`).ReplaceAllStringFunc(word, func(letter string) string { return "[" + letter + strings.ToUpper(letter) + "]" })
}

func (f *form) schema() schema {
	switch {
	case f.definition != "":
		// Draft 7 ignores what stands beside a $ref.
		return schema{"allOf": []schema{reference(f.definition)}}
	case f.object != nil:
		return f.object.schema()
	case f.entry != nil:
		return schema{"type": []string{"object", "null"}, "additionalProperties": f.entry.schema()}
	case f.item != nil:
		item := f.item.schema()
		item["not"] = schema{"type": "null"}
		return schema{"if": schema{"type": "array"}, "then": schema{"items": item}, "else": f.item.schema()}
	case f.either != nil:
		first, second := f.either[0].schema(), f.either[1].schema()
		if f.either[1].object != nil || f.either[1].entry != nil {
			// Unlike anyOf, this lets an editor mark the very key that is wrong.
			return schema{"if": schema{"type": "object"}, "then": second, "else": first}
		}
		return schema{"anyOf": []schema{first, second}}
	}
	var values []any
	var texts []string
	for _, c := range f.choices {
		values, texts = append(values, c.value), append(texts, plain(c.text))
	}
	if slices.Max(texts) == "" {
		return schema{"enum": append(values, nil)}
	}
	return schema{"enum": append(values, nil), "enumDescriptions": append(texts, "")}
}

func (o object) schema() schema {
	s, properties := schema{"type": []string{"object", "null"}, "additionalProperties": o.open}, schema{}
	for _, k := range o.keys {
		properties[k.name] = k.schema()
	}
	for _, name := range o.refused {
		properties[name] = schema{"type": "null"}
	}
	if required := o.required(); required != nil {
		s["required"] = required
	}
	s["properties"] = properties
	return s
}

func (o object) required() (names []string) {
	for _, k := range o.keys {
		if k.required {
			names = append(names, k.name)
		}
	}
	return names
}

func (k key) schema() schema {
	s := k.form.schema()
	s["description"] = plain(k.text)
	if k.preset != nil && k.preset != math.Inf(1) {
		s["default"] = k.preset
	}
	if k.required {
		s["not"] = schema{"type": "null"}
	}
	return s
}

var link = regexp.MustCompile(`\[([^]]*)\]\([^)]*\)`)

// plain takes out the links, which lead nowhere from an editor.
func plain(text string) string { return link.ReplaceAllString(text, "$1") }
