package featurize

import (
	"io/fs"
	"maps"
	"reflect"

	"github.com/speechfeed/speechfeed/internal/base/strict"
)

// stageDefaults has, for each name in a job file, a function that returns that stage with its default options.
var stageDefaults = map[string]func() Stage{
	"as_frames":      defaultAsFrames,
	"chunk":          defaultChunk,
	"clip":           defaultClip,
	"cmvn":           defaultCMVN,
	"constant":       defaultConstant,
	"edge_frames":    defaultEdgeFrames,
	"fbank":          defaultFbank,
	"freq_mask":      defaultFreqMask,
	"gain":           defaultGain,
	"int16":          defaultInt16,
	"language":       defaultLanguage,
	"mel":            defaultMel,
	"mfcc":           defaultMFCC,
	"noise":          defaultNoise,
	"normalize_text": defaultNormalizeText,
	"pad_to_hop":     defaultPadToHop,
	"peak_normalize": defaultPeakNormalize,
	"resample":       defaultResample,
	"reverb":         defaultReverb,
	"spec_aug":       defaultSpecAug,
	"spec_sub":       defaultSpecSub,
	"spec_trim":      defaultSpecTrim,
	"speed":          defaultSpeed,
	"stack":          defaultStack,
	"standardize":    defaultStandardize,
	"stop_marks":     defaultStopMarks,
	"subsample":      defaultSubsample,
	"time_mask":      defaultTimeMask,
	"time_warp":      defaultTimeWarp,
	"tokenize":       defaultTokenize,
	"trim":           defaultTrim,
	"whisper":        defaultWhisper,
}

// Description is what a job's reference says of a stage.
type Description struct {
	// Defaults points to the struct that the stage's options decode into, with their defaults.
	Defaults     any
	TrainingOnly bool
}

// Describe returns all stages by name.
func Describe() map[string]Description {
	stages := map[string]Description{}
	for name, defaults := range stageDefaults {
		// Setting a stage up tells whether it augments, even if it then misses an option.
		s := &step{Stage: defaults()}
		s.Setup(&Binder{
			pipeline: &Pipeline{used: map[Slot]bool{}}, step: s, anyInputs: true,
			readFile: func(string) ([]byte, error) { return nil, fs.ErrNotExist },
		})
		stages[name] = Description{Defaults: defaults(), TrainingOnly: s.augments}
	}
	return stages
}

// Essence returns the stage as a job's digest holds it: without the options that have the tag digest:"-".
//
// Such an option only decides whether a job is refused, or else changes nothing that
// [Pipeline.Revised] does not report. A job can therefore add it and keep its checkpoints.
func (s StageSpec) Essence() StageSpec {
	defaults, known := stageDefaults[s.Name]
	if !known {
		return s
	}
	s.Options = maps.Clone(s.Options)
	for _, field := range reflect.VisibleFields(reflect.TypeOf(defaults()).Elem()) {
		if field.Tag.Get("digest") == "-" {
			delete(s.Options, strict.Key(field))
		}
	}
	return s
}

// Essence returns the field as a job's digest holds it: without what only decides whether the job is refused.
func (f Field) Essence() Field {
	f.KeepText = false
	return f
}
