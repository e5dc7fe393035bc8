package job

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/pkg/featurize"
)

// The values that a job's keys refer to when they name none.
const (
	AudioValue    = "audio"
	FeaturesValue = "features"
	TextValue     = "text"
	TokensValue   = "tokens"
	// SecondsValue is the duration of stored features that have a frame rate.
	SecondsValue = "seconds"
)

// Every batch has these fields.
const (
	KeysField  = "keys"
	ValidField = "valid"
)

var reservedFields = []string{KeysField, ValidField, "epoch", "step", "rank", "step_rows", "step_frames", "step_tokens", "__metadata__"}

// Stage is an entry of a job's stages: a name, alone or with its options.
type Stage = featurize.StageSpec

func (j *Job) textStage() featurize.StageSpec {
	return featurize.StageSpec{Name: "tokenize", Options: j.Text}
}

// pipeline builds the job's stages, with `text` as the last. Its errors carry the keys that the job file has.
func (j *Job) pipeline(options featurize.Options) (*featurize.Pipeline, error) {
	options.Train, options.Packing = j.Training(), j.Batch.Pack.packing()
	options.Stages, options.Root = slices.Clone(j.Stages), j.Root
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
	pipeline, err := j.pipeline(featurize.Options{Inputs: inputs, ReadFile: j.sideFiles.read})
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
			return nil, nil, j.reservedName(i, field.Name)
		}
		known = append(known, field.Name)
	}
	for _, name := range j.Fields {
		if !slices.Contains(known, name) && (j.Batch.Pack == nil || !featurize.IsPackField(name)) {
			return nil, nil, strict.At(strict.Unknown("field", name, known), "fields")
		}
	}
	collator, err := pipeline.Collator(featurize.CollateOptions{Fields: fields, FloatType: j.DType, Only: j.Fields, Transcripts: j.transcriptFields()})
	if j.Collate == nil {
		return pipeline, collator, withoutPosition(err, len(fields))
	}
	return pipeline, collator, strict.At(err, "collate")
}

// withoutPosition takes the place among so many fields off an error, where the job has not listed them.
func withoutPosition(err error, fields int) error {
	for position := range fields {
		if own := strict.Under(err, position); own != nil {
			return own
		}
	}
	return err
}

func (j *Job) reservedName(position int, name string) error {
	if j.Collate == nil {
		return fmt.Errorf("every batch has a field %q: keep that column, or make that value, under another name", name)
	}
	return strict.At(errors.New("every batch has a field of this name: choose another"), "collate", position, "name")
}

// transcriptFields lists the fields that the data's entries name as their text. Kept under any name, they are still transcripts.
func (j *Job) transcriptFields() (names []string) {
	for _, data := range j.Data {
		columns, _ := data.Options["columns"].(map[string]any)
		if name, named := columns[TextValue]; named {
			names = append(names, fmt.Sprint(name))
		}
	}
	for _, data := range j.Data {
		for _, kept := range data.Keep {
			if slices.Contains(names, kept.From) || featurize.NamesTranscript(kept.From) {
				names = append(names, kept.Name)
			}
		}
	}
	return j.computedTranscripts(names)
}

// lengthStems has the values whose lengths and rows are not named as they are.
var lengthStems = map[string]string{FeaturesValue: "feature", TokensValue: "token"}

// defaultFields delivers the features, or else the audio, the tokens with their text, the columns that
// the data keeps and what the stages make for the batch. A job that lists its fields may pick any other value too.
func (j *Job) defaultFields(pipeline *featurize.Pipeline) (fields []featurize.Field) {
	add := func(name, stem string) {
		for _, field := range pipeline.UsualFields(name, stem) {
			if !slices.Contains(fields, field) {
				fields = append(fields, field)
			}
		}
	}
	has := func(name string) bool {
		_, err := pipeline.Index(name)
		return err == nil
	}
	add(FeaturesValue, lengthStems[FeaturesValue])
	if !has(FeaturesValue) || j.Fields != nil {
		add(AudioValue, AudioValue)
	}
	add(TokensValue, lengthStems[TokensValue])
	if has(TokensValue) || j.Fields != nil {
		add(TextValue, TextValue)
	}
	_, chats := pipeline.Chat()
	for _, kept := range j.KeptColumns() {
		if kept.Type != ChatType || !chats {
			add(kept.Name, kept.Name)
		}
	}
	for _, name := range pipeline.Offered() {
		add(name, name)
	}
	for _, name := range j.Fields {
		if slices.ContainsFunc(fields, func(f featurize.Field) bool { return f.Name == name }) {
			continue
		}
		if !has(name) {
			name = strings.TrimSuffix(strings.TrimSuffix(name, "_lengths"), "_rows")
		}
		add(name, name)
	}
	return fields
}
