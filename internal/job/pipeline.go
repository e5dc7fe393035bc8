package job

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/pkg/featurize"
)

// The values that a job's keys refer to when they name none.
const (
	AudioValue    = "audio"
	FeaturesValue = "features"
	TextValue     = "text"
	TokensValue   = "tokens"
)

// Every batch has these fields.
const (
	KeysField  = "keys"
	ValidField = "valid"
)

var reservedFields = []string{KeysField, ValidField, "epoch", "step", "rank", "step_rows", "step_frames", "step_tokens", "__metadata__"}

// Stage is a [featurize.StageSpec] in a job file: a name, alone or with its options.
type Stage featurize.StageSpec

// DecodeValue reads "name" or "name: {options}". The option "when" is common to all stages.
func (s *Stage) DecodeValue(value any) error {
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
func (s Stage) MarshalYAML() (any, error) {
	options := map[string]any{}
	maps.Copy(options, featurize.StageSpec(s).WithPreset().Options)
	if s.When != "" {
		options["when"] = s.When
	}
	return map[string]any{s.Name: options}, nil
}

func (j *Job) textStage() featurize.StageSpec {
	return featurize.StageSpec{Name: "tokenize", Options: j.Text}
}

// pipeline builds the job's stages, with `text` as the last. Its errors carry the keys that the job file has.
func (j *Job) pipeline(options featurize.Options) (*featurize.Pipeline, error) {
	options.Train = j.Training()
	for _, stage := range j.Stages {
		options.Stages = append(options.Stages, featurize.StageSpec(stage))
	}
	if j.Text != nil {
		options.Stages = append(options.Stages, j.textStage())
	}
	pipeline, err := featurize.New(options)
	if inText := strict.Under(err, len(j.Stages), "tokenize"); inText != nil {
		return nil, strict.At(inText, "text")
	}
	return pipeline, cmp.Or(strict.At(err, "stages"), j.checkCorpora())
}

// Compile fits a checked job to the values that its data has.
func (j *Job) Compile(inputs []featurize.Column) (*featurize.Pipeline, *featurize.Collator, error) {
	pipeline, err := j.pipeline(featurize.Options{Inputs: inputs, ReadFile: func(path string) ([]byte, error) {
		data, held := j.sideFiles[path]
		if !held {
			return nil, fmt.Errorf("%s did not come with the job", path)
		}
		return data, nil
	}})
	if err != nil {
		return nil, nil, err
	}
	fields := j.Collate
	if fields == nil {
		fields = j.defaultFields(pipeline)
	}
	known := []string{KeysField, ValidField}
	for i, field := range fields {
		if slices.Contains(reservedFields, field.Name) {
			return nil, nil, strict.At(errors.New("every batch has a field of this name: choose another"), "collate", i, "name")
		}
		known = append(known, field.Name)
	}
	for _, name := range j.Fields {
		if !slices.Contains(known, name) {
			return nil, nil, strict.At(strict.Unknown("field", name, known), "fields")
		}
	}
	collator, err := pipeline.Collator(featurize.CollateOptions{Fields: fields, FloatType: j.DType, Only: j.Fields, Transcripts: j.transcriptFields()})
	return pipeline, collator, strict.At(err, "collate")
}

// transcriptFields lists the fields that the data's entries name as their text. Kept under that name, they are still transcripts.
func (j *Job) transcriptFields() (names []string) {
	for _, data := range j.Data {
		columns, _ := data.Options["columns"].(map[string]any)
		if name, named := columns[TextValue]; named {
			names = append(names, fmt.Sprint(name))
		}
	}
	return names
}

// defaultFields delivers the features, or else the audio, the tokens with their text,
// and the columns that the data keeps. A job that lists its fields may also pick the others.
func (j *Job) defaultFields(pipeline *featurize.Pipeline) []featurize.Field {
	listed := j.Fields
	has := func(name string) bool {
		_, err := pipeline.Index(name)
		return err == nil
	}
	var fields []featurize.Field
	add := func(value, lengths string) {
		fields = append(fields, featurize.Field{Name: value}, featurize.Field{Name: lengths, From: value, Take: featurize.Length})
	}
	if has(FeaturesValue) {
		add(FeaturesValue, "feature_lengths")
	}
	if has(AudioValue) && (!has(FeaturesValue) || listed != nil) {
		add(AudioValue, "audio_lengths")
	}
	if has(TokensValue) {
		add(TokensValue, "token_lengths")
	}
	if has(TextValue) && (has(TokensValue) || listed != nil) {
		fields = append(fields, featurize.Field{Name: TextValue})
	}
	for _, data := range j.Data {
		for _, kept := range data.Keep {
			if field := (featurize.Field{Name: kept.Name}); !slices.Contains(fields, field) {
				fields = append(fields, field)
			}
		}
	}
	return fields
}
