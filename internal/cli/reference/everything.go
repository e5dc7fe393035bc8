package main

import (
	"maps"
	"reflect"
	"slices"

	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/job/format"
	"github.com/speechfeed/speechfeed/pkg/featurize"
)

// everything is all that a job file can hold.
type everything struct {
	native, recipeFile, dataEntry, group *object
	formats, stages, recipes, transforms []variant
	// when is the key that every stage has.
	when key
}

// A variant is the keys that a name selects.
type variant struct {
	name, text string
	*object
	// modes is set for a recipe that lacks a native job's, or has more.
	modes *form
	// layered is set for a recipe whose config may be a list, and names the data.
	layered bool
}

func (d *describer) everything() *everything {
	e := &everything{
		native: d.objectOf(new(job.Job)), recipeFile: d.objectOf(d.recipes.File), dataEntry: d.objectOf(new(job.Data)), group: d.objectOf(new(job.Group)),
		formats: d.variants(format.Defaults()), stages: d.variants(featurize.Describe()),
		recipes: d.variants(d.recipes.Configs), transforms: d.variants(d.recipes.Transforms),
		when: key{name: "when", text: d.text(place{reflect.TypeFor[featurize.StageSpec]().PkgPath(), "StageSpec.When"}), form: &form{definition: textKind}},
	}
	for i, recipe := range e.recipes {
		e.recipes[i].layered = d.recipes.Layered[recipe.name]
		if modes := d.recipes.Modes[recipe.name]; modes != nil {
			e.recipes[i].modes = oneOf(modes...)
		}
	}
	e.recipeFile = e.recipeFile.with(e.recipeFile.key("recipe", namesOf(e.recipes)))
	e.dataEntry = e.dataEntry.with(e.dataEntry.key("format", namesOf(e.formats)))
	return e
}

func (d *describer) variants(defaults map[string]any) (variants []variant) {
	for _, name := range slices.Sorted(maps.Keys(defaults)) {
		variants = append(variants, d.variant(name, defaults[name]))
	}
	return variants
}

func (d *describer) variant(name string, defaults any) variant {
	return variant{name: name, text: d.text(placeOf(reflect.TypeOf(defaults).Elem())), object: d.objectOf(defaults)}
}

func namesOf(variants []variant) *form {
	f := &form{label: "name"}
	for _, v := range variants {
		f.choices = append(f.choices, choice{v.name, v.text})
	}
	return f
}

func named(variants []variant, name string) variant {
	return variants[slices.IndexFunc(variants, func(v variant) bool { return v.name == name })]
}
