package main

import "slices"

// where applies a schema to the objects in which a key has the given value.
func where(name, value string, then schema) schema {
	return schema{"if": schema{"type": "object", "required": []string{name}, "properties": schema{name: schema{"const": value}}}, "then": then}
}

// beside returns a variant's schema, which also lets the shared keys pass.
func beside(shared *object, own *object) schema {
	s := own.schema()
	for _, k := range shared.keys {
		s["properties"].(schema)[k.name] = true
	}
	return s
}

func (e *everything) recipeJob() schema {
	file := e.recipeFile
	var cases []schema
	for _, recipe := range e.recipes {
		config := file.key("config", fileOr(recipe.object))
		config.required = recipe.required() != nil || recipe.layered
		own := object{open: true, keys: []key{file.key("mode", recipe.modes), file.key("data", &form{definition: anyKind})}}
		if recipe.layered {
			config.form, own.keys[1].required = &form{item: config.form}, false
		}
		cases = append(cases, where("recipe", recipe.name, own.with(config).schema()))
	}
	// Each recipe says whether it needs data, and what its config may be.
	data := file.key("data", nil)
	data.required = false
	s := file.with(file.key("mode", &form{definition: textKind}), file.key("config", &form{definition: anyKind}), data).schema()
	s["allOf"] = cases
	return s
}

func (e *everything) dataEntrySchema() schema {
	// Only tables have columns, so that option may come without its format.
	cases := []schema{{
		"if":   schema{"properties": schema{"format": schema{"type": "null"}}},
		"then": beside(e.dataEntry, named(e.formats, "parquet").object),
	}}
	for _, format := range e.formats {
		cases = append(cases, where("format", format.name, beside(e.dataEntry, format.object)))
	}
	keys := e.dataEntry.schema()
	keys["additionalProperties"], keys["allOf"] = true, cases
	return schema{"if": schema{"type": "object"}, "then": keys, "else": reference(textKind)}
}

func (e *everything) stageSchema() schema {
	var entry object
	for _, stage := range e.stages {
		entry.keys = append(entry.keys, key{name: stage.name, text: stage.text, form: &form{object: stage.with(e.when)}})
	}
	keys := entry.schema()
	keys["minProperties"], keys["maxProperties"] = 1, 1
	bare := slices.DeleteFunc(slices.Clone(e.stages), func(v variant) bool { return v.required() != nil })
	return schema{"if": schema{"type": "object"}, "then": keys, "else": namesOf(bare).schema()}
}

// processSchema lets other types pass, as paddlespeech-stream does.
func (e *everything) processSchema() schema {
	kind := key{name: "type", text: "Names the transform.", required: true, form: &form{either: []*form{namesOf(e.transforms), {definition: textKind}}}}
	shared := &object{open: true, keys: []key{kind}}
	var cases []schema
	for _, transform := range e.transforms {
		own := beside(shared, transform.object)
		delete(own, "required")
		cases = append(cases, where("type", transform.name, own))
	}
	s := shared.schema()
	s["allOf"] = cases
	return s
}
