// Package recipe loads job files. A recipe translates a toolkit's own config
// into a native job, and does nothing else: no later code knows its name.
//
// Call [Load]. Each toolkit has its own files, and one line for each of its recipes in recipeDefaults.
package recipe

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/recipe/omegaconf"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

// A recipe is a struct whose yaml-tagged fields are its toolkit's config keys.
type recipe interface {
	// translate completes j, which holds the keys that all jobs share. Its errors
	// carry the path of the config's keys, unless they come from inJobFile.
	translate(j *job.Job, read readFile) error
}

// A layeredRecipe has a config of OmegaConf's kind, which names its own data. It reads that
// key by key, so it has no yaml-tagged fields, and its errors name their file and line themselves.
type layeredRecipe interface {
	setConfig(top *omegaconf.Node)
}

// modesOf returns the modes that a recipe has, or nil if they are those of a native job.
func modesOf(r recipe) []job.Mode {
	if own, ok := r.(interface{ modes() []job.Mode }); ok {
		return own.modes()
	}
	return nil
}

// readFile returns the file at an absolute path.
type readFile = func(path string) ([]byte, error)

// recipeDefaults has, for each name in a job file, a function that returns the recipe with its toolkit's default config.
var recipeDefaults = map[string]func() recipe{
	"icefall":             defaultIcefall,
	"nemo-asr":            defaultNemoASR,
	"paddlespeech-batch":  defaultPaddleBatch,
	"paddlespeech-stream": defaultPaddleStream,
	"tacotron2":           defaultTacotron2,
	"transformer-tts":     defaultTransformerTTS,
	"valle-x":             defaultValleX,
	"wav2vec2":            defaultWav2vec2,
	"waveflow":            defaultWaveflow,
	"wavenet":             defaultWavenet,
	"wenet-asr":           defaultWenetASR,
	"wenet-ssl":           defaultWenetSSL,
}

type recipeFile struct {
	job.Common
	// Recipe names the toolkit's loader to stand in for.
	Recipe string `yaml:"recipe" required:"true"`
	// Config is the toolkit's config file, or the same keys inline. For `nemo-asr` it may be a list of those, which are merged in order.
	Config any `yaml:"config"`
}

// Load reads the job file at path, native or a recipe, and checks it. All files
// come through read, which is never asked for a manifest or for audio. Changes
// are made before the check, so it does not ask for side files that they remove.
func Load(path string, read func(path string) ([]byte, error), changes ...func(*job.Job)) (*job.Job, error) {
	return LoadWith(path, Overrides{}, read, changes...)
}

// LoadWith is [Load] for a job file that the caller amends.
func LoadWith(path string, overrides Overrides, read func(path string) ([]byte, error), changes ...func(*job.Job)) (*job.Job, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	document, err := parseFile(path, read)
	// A client's errors arrive as text.
	if err != nil && strings.HasSuffix(strings.ToLower(err.Error()), syscall.EISDIR.Error()) {
		return nil, fmt.Errorf("%s is a folder: write a job file that names it, such as {data: FOLDER, batch: {size: 32}}", path)
	}
	if err != nil {
		return nil, err
	}
	forConfig, err := overrides.apply(document)
	if err != nil {
		return nil, err
	}
	check := func(j *job.Job) error {
		for _, change := range changes {
			change(j)
		}
		return j.Check(read)
	}
	document.OrderMaps(job.IsPythonData)
	keys, _ := document.Value.(map[string]any)
	if keys["recipe"] != nil {
		return loadRecipe(document, filepath.Dir(path), overrides.DefaultMode, forConfig, read, check)
	}
	document.KeepOrder("text", "tokenizers")
	document.KeepOrder("stages", "*", "tokenize", "tokenizers")
	j := new(job.Job)
	if err := document.Decode(j); err != nil {
		return nil, err
	}
	j.Root, j.Mode = pathname.Resolve(filepath.Dir(path), j.Root), cmp.Or(j.Mode, overrides.DefaultMode)
	return j, document.Locate(check(j))
}

func parseFile(path string, read readFile) (*strict.Document, error) {
	data, err := read(path)
	if err != nil {
		return nil, err
	}
	return strict.Parse(path, data)
}

func loadRecipe(document *strict.Document, folder string, defaultMode job.Mode, forConfig []strict.Setting, read readFile, check func(*job.Job) error) (*job.Job, error) {
	var file recipeFile
	if err := document.Decode(&file); err != nil {
		return nil, err
	}
	defaults, known := recipeDefaults[file.Recipe]
	if !known {
		return nil, document.Locate(strict.At(strict.Unknown("recipe", file.Recipe, slices.Collect(maps.Keys(recipeDefaults))), "recipe"))
	}
	// A toolkit that averages channels, or takes another, says so in its recipe.
	j := &job.Job{Common: file.Common, Channel: job.FirstChannel}
	j.Root, j.WorldSize = pathname.Resolve(folder, j.Root), cmp.Or(j.WorldSize, 1)
	j.Mode = cmp.Or(j.Mode, defaultMode)

	// A recipe that has keys for these names them instead.
	j.SetMends(job.Mends{
		LongRow:    "raise the config's limit on a batch, or remove it from the data",
		LargeBatch: "lower the config's limit on a batch, or remove it from the data",
		MixedRates: "convert the files to one rate, as this recipe does not resample",
	})
	r := defaults()
	if modes := modesOf(r); modes != nil {
		if err := strict.OneOf("mode", j.Mode, append(modes, "")...); err != nil {
			return nil, document.Locate(err)
		}
	}
	source := configSource{document: document, value: file.Config, root: j.Root, settings: forConfig, read: read}
	locate, err := source.giveTo(r)
	if err != nil {
		return nil, err
	}
	if err := r.translate(j, read); err != nil {
		if own := strict.Under(err, jobFileKeys); own != nil {
			return nil, document.Locate(own)
		}
		return nil, locate(err)
	}
	if err := check(j); err != nil {
		return nil, document.Locate(fmt.Errorf("%w (in the native job that the recipe %s stands for)", err, file.Recipe))
	}
	return j, nil
}

const jobFileKeys = "(job file)"

// inJobFile says that err is about the job file's own keys, such as mode, and not the config's.
func inJobFile(err error) error { return strict.At(err, jobFileKeys) }

// options are a stage's or a format's, as a job file would give them.
type options = map[string]any

func addStage(j *job.Job, name string, with options) {
	j.Stages = append(j.Stages, job.Stage{Name: name, Options: with})
}
