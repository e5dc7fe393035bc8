package featurize

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/speechfeed/speechfeed/internal/base/strict"
)

// StageSpec is a stage's name and options, as a job file gives them.
type StageSpec struct {
	Name    string
	Options map[string]any
	// When, if set, leaves the stage out unless there is a value of this name.
	When string
}

// DecodeValue reads "name" or "name: {options}". The option "when" is common to all stages.
func (s *StageSpec) DecodeValue(value any) error {
	entry, isMap := value.(map[string]any)
	if !isMap {
		return strict.Decode(value, &s.Name)
	}
	names := slices.Sorted(maps.Keys(entry))
	if len(names) != 1 {
		return fmt.Errorf("a stage is one name with its options, such as fbank: {bins: 80}, but this has the keys %v: check its indentation", names)
	}
	s.Name = names[0]
	if err := strict.Decode(entry[s.Name], &s.Options); err != nil {
		return strict.Errorf(s.Name, "a stage's options have names, as in resample: {rate: 16000}; the job reference lists them")
	}
	defer delete(s.Options, "when")
	return strict.At(strict.Decode(s.Options["when"], &s.When), s.Name, "when")
}

// MarshalYAML writes what DecodeValue reads, with the values of a preset spelt out.
func (s StageSpec) MarshalYAML() (any, error) {
	return s.Edited(func(s *StageSpec) { *s = s.WithPreset() }).written(), nil
}

func (s StageSpec) written() map[string]any {
	options := map[string]any{}
	maps.Copy(options, s.Options)
	if s.When != "" {
		options["when"] = s.When
	}
	return map[string]any{s.Name: options}
}

// Edited returns the stage after edit has been called on a copy of it, and of each stage within it.
func (s StageSpec) Edited(edit func(*StageSpec)) StageSpec {
	s.Options = maps.Clone(s.Options)
	var inner []StageSpec
	if s.Name == oneOfName && strict.Decode(s.Options[oneOfStages], &inner) == nil && inner != nil {
		written := make([]any, len(inner))
		for i, spec := range inner {
			written[i] = spec.Edited(edit).written()
		}
		s.Options[oneOfStages] = written
	}
	edit(&s)
	return s
}

// Essence returns the stage as a job's digest holds it: without the options that have the tag digest:"-".
//
// Such an option only decides whether a job is refused, or else changes nothing that
// [Pipeline.Revised] does not report. A job can therefore add it and keep its checkpoints.
func (s StageSpec) Essence() StageSpec {
	return s.Edited(func(s *StageSpec) {
		defaults, known := stageDefaults[s.Name]
		if !known {
			return
		}
		for _, field := range reflect.VisibleFields(reflect.TypeOf(defaults()).Elem()) {
			if field.Tag.Get("digest") == "-" {
				delete(s.Options, strict.Key(field))
			}
		}
	})
}

// forEachValue divides the values that the option "value" lists among specs. A list needs one of its own, since the stage runs
// once for each of its items, and so does every value of a stage that takes only one.
func (s StageSpec) forEachValue(stage Stage, isList func(name string) bool) (specs []StageSpec) {
	names, _ := s.Options["value"].([]any)
	takesOne := slices.ContainsFunc(reflect.VisibleFields(reflect.TypeOf(stage).Elem()), func(field reflect.StructField) bool {
		return strict.Key(field) == "value" && field.Type.Kind() == reflect.String
	})
	add := func(value any) {
		specs = append(specs, StageSpec{Name: s.Name, Options: maps.Clone(s.Options)})
		specs[len(specs)-1].Options["value"] = value
	}
	var together []any
	for _, name := range names {
		if takesOne || isList(fmt.Sprint(name)) {
			add(name)
		} else {
			together = append(together, name)
		}
	}
	if specs == nil {
		return []StageSpec{s}
	}
	if together != nil {
		add(together)
	}
	return specs
}
