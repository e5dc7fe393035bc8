// Package job defines the native job: what to load, and how.
//
// Package recipe loads a job file into a [Job] and calls [Job.Check]. After that,
// [Job.Compile] fits the stages to the data, [Job.Digest] identifies the job in
// checkpoints, and [Job.Encode] and [Decode] carry it to another process. The
// comments on the fields with yaml tags become the job reference.
//
// A checked job carries its side files, such as a tokenizer, so it can travel
// to hosts that do not see the trainer's folders. It is not changed afterwards.
package job

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
	"github.com/speechfeed/speechfeed/pkg/featurize"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

// Version is that of the job file's format. A file without the key has version 1.
const Version = 1

const (
	maxSideBytes = 32 << 20
	maxCycle     = 10_000
)

// Mode says what a job's batches are for.
type Mode string

const (
	// Train shuffles, mixes and augments.
	Train Mode = "train"
	// Valid does none of that, and gives the same batches in every epoch.
	Valid Mode = "valid"
	// Test is like `valid`, except where a recipe's toolkit tells them apart.
	Test Mode = "test"
)

// Common holds the keys that native jobs share with recipes.
type Common struct {
	// Version is that of the job file's format. The default is 1.
	Version int `yaml:"version,omitempty"`
	// Root is where relative paths start. The default is the job file's folder.
	Root string `yaml:"root,omitempty"`
	// Mode says what the batches are for. The default is `train`.
	Mode Mode `yaml:"mode,omitempty"`
	// Seed decides every random draw, together with the epoch, the utterance and the stage. The default is 0.
	Seed int64 `yaml:"seed,omitempty"`
	// WorldSize is the number of ranks, where no trainer says. The default is 1.
	WorldSize int `yaml:"world_size,omitempty"`
	// DType is the type of the fields of floats, rounded as torch rounds. The default is `float32`.
	DType string `yaml:"dtype,omitempty" choices:"float32,float16,bfloat16"`
	// Fields lists the only fields to deliver, beside those that every batch has.
	Fields []string `yaml:"fields,omitempty"`
	// MaxErrors is how many utterances may be unreadable, though never all. In training the default is 1% of them, and at least 10.
	// Otherwise it is 0, and utterances that a stage cannot use count too.
	MaxErrors *int `yaml:"max_errors,omitempty"`
	// AllowRepeatedKeys lets rows share a key outside training too. Each of them comes once.
	AllowRepeatedKeys bool `yaml:"allow_repeated_keys,omitempty"`
	// Data lists the manifests, folders of audio or audio files, and [groups](batching.md#groups) of them.
	Data Entries `yaml:"data,omitempty" required:"true"`
	// Mix says how the entries of `data` share a training epoch, beside their weights.
	Mix Mix `yaml:"mix,omitempty"`
	// Skip masks utterances with `valid` = 0 and changes no other batch. It is a file with a key on each line, or a list of keys.
	// Where different utterances share a key, `KEY in MANIFEST:LINE` names one.
	Skip Skip `yaml:"skip,omitempty"`
}

// Job is a native job, with the keys of its file.
type Job struct {
	Common `yaml:",inline"`
	// Channel is a channel's number; a list, of which those that a file has are averaged; `first` for channel 0;
	// `mix`, the default, for the average of all; or `all`, which gives audio as `[B, C, N]`. A row's own channel wins.
	Channel Channel `yaml:"channel,omitempty"`
	// Cycle is the number of passes over the data in one epoch, each with draws of its own. The default is 1.
	Cycle int `yaml:"cycle,omitempty"`
	// Compute lists the Python functions that make further columns, in order. The filter and the stages see them.
	Compute []Computation `yaml:"compute,omitempty"`
	// Filter leaves utterances out.
	Filter Filter `yaml:"filter,omitempty"`
	// Stages lists what is done to each utterance, in order.
	Stages []Stage `yaml:"stages,omitempty"`
	// Text says how transcripts become tokens. It holds the options of a `tokenize` stage that follows the others.
	Text map[string]any `yaml:"text,omitempty"`
	// Batch says how utterances are grouped.
	Batch Batch `yaml:"batch" required:"true"`
	// Collate lists the batch's fields, in place of the usual ones.
	Collate []featurize.Field `yaml:"collate,omitempty"`

	// sideFiles is keyed by the paths as the job writes them.
	sideFiles heldFiles
	// computations are those of Compute with their functions, and those that the stages imply.
	computations []Computation
	// forStats marks a job that [Job.ReduceForStats] has taken out of training.
	forStats bool
	mends    Mends
}

// Training reports whether the job shuffles and augments.
func (c *Common) Training() bool { return cmp.Or(c.Mode, Train) == Train }

// Check refuses a job that cannot work with any data, and takes in its side
// files through read. Its errors carry the path of keys.
func (j *Job) Check(read func(path string) ([]byte, error)) error {
	j.WorldSize = cmp.Or(j.WorldSize, 1)
	if err := cmp.Or(j.check(), j.checkKeptColumns(), j.checkWhere(), strict.At(j.Filter.check(), "filter"), strict.At(j.Batch.check(j.Training()), "batch"), j.checkMix()); err != nil {
		return err
	}
	j.sideFiles = heldFiles{}
	total := 0
	// Building the pipeline once, below, makes every stage ask for its side files.
	take := func(path string) ([]byte, error) {
		if data, held := j.sideFiles[path]; held {
			return data, nil
		}
		place := pathname.Resolve(j.Root, path)
		if pathname.IsURL(place) {
			return nil, fmt.Errorf("%s is a URL, but a side file travels with the job: copy it here, and give its absolute path", pathname.Redact(place))
		}
		data, err := read(place)
		total += len(data)
		if total > maxSideBytes {
			return nil, fmt.Errorf("%s takes the job's side files past the limit of %d MiB", path, maxSideBytes>>20)
		}
		j.sideFiles[path] = data
		return data, err
	}
	if err := j.Skip.load(take); err != nil {
		return strict.At(err, "skip")
	}
	if err := j.takeComputations(take); err != nil {
		return err
	}
	pipeline, err := j.pipeline(featurize.Options{AnyInputs: true, ReadFile: take})
	if err == nil {
		j.imply(pipeline.ComputedInputs())
	}
	return err
}

func (j *Job) check() error {
	switch {
	case j.Version < 0 || j.Version > Version:
		return strict.Errorf("version", "this build reads job files up to version %d: upgrade speechfeed", Version)
	case len(j.Data) == 0:
		return errors.New("the key data is missing: name a manifest or a folder of audio")
	// An empty list is not written out, so it would mean one thing here and another on a worker.
	case j.Fields != nil && len(j.Fields) == 0:
		return strict.Errorf("fields", "list at least one, or remove the key to get all")
	case j.Collate != nil && len(j.Collate) == 0:
		return strict.Errorf("collate", "list at least one field, or remove the key to get the usual ones")
	case j.MaxErrors != nil && *j.MaxErrors < 0:
		return strict.Errorf("max_errors", "must be 0 or more")
	case j.Cycle < 0 || j.Cycle > maxCycle:
		return strict.Errorf("cycle", "must be from 1 to %d", maxCycle)
	}
	for i, data := range j.Data {
		if data.Path == "" {
			return j.Data.At(errors.New("the key path is missing"), i)
		}
	}
	return cmp.Or(
		strict.OneOf("mode", j.Mode, "", Train, Valid, Test),
		strict.At(plan.Layout{WorldSize: j.WorldSize}.Validate(), "world_size"))
}

// Evaluates reports whether the job's batches are scored, so that they must hold exactly the utterances that it names.
func (j *Job) Evaluates() bool { return !j.Training() && !j.forStats }

// ReplacesDamagedRows reports whether a row that proves damaged makes way for one with valid = 0, rather than failing its batch.
func (j *Job) ReplacesDamagedRows() bool {
	return j.Training() || j.Evaluates() && j.MaxErrors != nil && *j.MaxErrors > 0
}

// ErrorsAllowed returns how many of so many utterances may be unreadable.
func (j *Job) ErrorsAllowed(utterances int) int {
	var allowed int
	switch {
	case j.MaxErrors != nil:
		allowed = *j.MaxErrors
	case !j.Evaluates():
		allowed = max(10, utterances/100)
	}
	return max(0, min(allowed, utterances-1))
}
