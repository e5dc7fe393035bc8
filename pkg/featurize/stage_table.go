package featurize

import (
	"fmt"
	"reflect"
)

// stageDefaults has, for each name in a job file, a function that returns that stage with its default options.
var stageDefaults = map[string]func() Stage{
	"activity":       defaultActivity,
	"add":            defaultAdd,
	"as_frames":      defaultAsFrames,
	"chat":           defaultChat,
	"chunk":          defaultChunk,
	"clip":           defaultClip,
	"cmvn":           defaultCMVN,
	"constant":       defaultConstant,
	"copy":           defaultCopy,
	"edge_frames":    defaultEdgeFrames,
	"fbank":          defaultFbank,
	"freq_mask":      defaultFreqMask,
	"gain":           defaultGain,
	"int16":          defaultInt16,
	"language":       defaultLanguage,
	"loudness":       defaultLoudness,
	"mel":            defaultMel,
	"mfcc":           defaultMFCC,
	"noise":          defaultNoise,
	"normalize_text": defaultNormalizeText,
	"one_of":         defaultOneOf,
	"pad_to_hop":     defaultPadToHop,
	"partner":        defaultPartner,
	"peak_normalize": defaultPeakNormalize,
	"python":         defaultPython,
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
	"windows":        defaultWindows,
}

// Register lets jobs use a stage of the program's own, by that name. defaults returns a new one with its default options.
//
// Call it before any job is loaded, and in every program that a job passes through. It panics if the name is taken.
func Register(name string, defaults func() Stage) {
	if _, taken := stageDefaults[name]; taken {
		panic(fmt.Sprintf("featurize: there is a stage %q already: register yours under another name", name))
	}
	if stage := reflect.TypeOf(defaults()); stage.Kind() != reflect.Pointer || stage.Elem().Kind() != reflect.Struct {
		panic(fmt.Sprintf("featurize: the stage %q is a %v, but must be a pointer to a struct", name, stage))
	}
	stageDefaults[name] = defaults
}

// Describe returns all stages by name, each as the struct that its options decode into, with their defaults.
func Describe() map[string]any {
	stages := map[string]any{}
	for name, defaults := range stageDefaults {
		stages[name] = defaults()
	}
	return stages
}
