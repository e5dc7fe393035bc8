package featurize

import (
	"fmt"
	"maps"
)

// presetOption is the option that names a preset.
const presetOption = "preset"

// A preset is the defaults of a stage's options that give a model's or a toolkit's results.
// A job's digest covers them, so a released preset must not change.
type preset map[string]any

// A hasPresets is a stage with the option "preset", whose choices are the keys of presets.
type hasPresets interface {
	presets() map[string]preset
}

// WithPreset returns the stage with its preset's values written out for all options that it does not give itself.
// A stage that names no preset, or one that is unknown, is returned as it is.
func (s StageSpec) WithPreset() StageSpec {
	name := s.Options[presetOption]
	defaults, known := stageDefaults[s.Name]
	if name == nil || !known {
		return s
	}
	stage, offersPresets := defaults().(hasPresets)
	if !offersPresets {
		return s
	}
	s.Options = maps.Clone(s.Options)
	for option, value := range stage.presets()[fmt.Sprint(name)] {
		if s.Options[option] == nil {
			s.Options[option] = value
		}
	}
	return s
}
