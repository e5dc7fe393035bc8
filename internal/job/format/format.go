// Package format lists the formats of manifests, each with its options.
//
// [Options] checks what a data entry says of its format. The readers are in
// package manifest, so that a process which only checks and passes on jobs links
// none. The comments on the types and their fields become the job reference.
package format

import (
	"maps"
	"math"
	"slices"

	"github.com/speechfeed/speechfeed/internal/base/strict"
)

// defaults has, for each format's name, a function that returns its default options.
var defaults = map[string]func() any{
	"arrow":        func() any { return new(Arrow) },
	"audiofolder":  func() any { return new(AudioFolder) },
	"fairseq":      func() any { return new(Fairseq) },
	"folder":       func() any { return new(Folder) },
	"jsonl":        func() any { return new(JSONL) },
	"kaldi":        func() any { return new(Kaldi) },
	"lhotse":       func() any { return new(Lhotse) },
	"librispeech":  func() any { return &LibriSpeech{Transcripts: true} },
	"ljspeech":     func() any { return &LJSpeech{With: "text", Split: "all"} },
	"nemo":         func() any { return new(NeMo) },
	"paddlespeech": func() any { return new(PaddleSpeech) },
	"parquet":      func() any { return new(Parquet) },
	"shar":         func() any { return new(Shar) },
	"shards":       func() any { return new(Shards) },
	"speechbrain":  func() any { return new(SpeechBrain) },
	"table":        func() any { return new(Table) },
	"valle-x":      func() any { return &ValleX{MaxSeconds: math.Inf(1)} },
	"vits":         func() any { return new(VITS) },
	"webdataset":   func() any { return new(WebDataset) },
	"wenet":        func() any { return new(WeNet) },
}

// Names lists the formats in alphabetical order.
func Names() []string { return slices.Sorted(maps.Keys(defaults)) }

// Options returns a pointer to the named format's struct, with the given options in place of its defaults.
func Options(name string, given map[string]any) (any, error) {
	newOptions, known := defaults[name]
	if !known {
		return nil, strict.At(strict.Unknown("format", name, Names()), "format")
	}
	options := newOptions()
	return options, strict.Decode(given, options)
}

// Defaults returns the struct of each format's options, by its name.
func Defaults() map[string]any {
	all := map[string]any{}
	for name, newOptions := range defaults {
		all[name] = newOptions()
	}
	return all
}

// Columns says which of a row's fields holds what. An empty role is found by its usual names.
type Columns struct {
	// Audio holds the audio, or its path. `none` reads data without audio.
	Audio string `yaml:"audio"`
	// Key holds the utterance's name.
	Key string `yaml:"key"`
	// Text holds the transcript.
	Text string `yaml:"text"`
	// Speaker holds the speaker's name.
	Speaker string `yaml:"speaker"`
	// Start holds the time at which a segment starts.
	Start string `yaml:"start"`
	// End holds the time at which it ends.
	End string `yaml:"end"`
	// Duration holds the time that it lasts.
	Duration string `yaml:"duration"`
	// Channel holds the channel's number, or `average`.
	Channel string `yaml:"channel"`
	// SampleRate holds the file's rate, which only `trust_lengths` reads.
	SampleRate string `yaml:"sample_rate"`
	// Unit is what the start and the end count, and the duration of a row that has no end. By default their names tell, and else they
	// are seconds.
	Unit string `yaml:"unit" choices:"seconds,milliseconds,samples"`
}

// NoColumn turns a role off, where a field of its usual name means something else or is not wanted.
const NoColumn = "none"

// LabelOptions are those of the formats that give each utterance its key and its times in a way of their own.
type LabelOptions struct {
	// Columns names what the format has in place of fields, and needs no `format`. `none` turns a role off.
	Columns Labels `yaml:"columns"`
}

// Labels is [Columns] for the roles that such a format leaves open.
type Labels struct {
	// Audio holds the audio. `none` reads data without audio.
	Audio string `yaml:"audio"`
	// Text holds the transcript.
	Text string `yaml:"text"`
	// Speaker holds the speaker's name.
	Speaker string `yaml:"speaker"`
}

// ListOptions are those of every format whose rows have named fields and list files.
type ListOptions struct {
	// Columns names the field for each role, and needs no `format`. [Usual names](data.md#columns) are found without it. `none` turns a
	// role off, as for a `start` and `end` that refer to a recording from which the clips were already cut.
	Columns Columns `yaml:"columns"`
	// AudioRoot is the folder that the rows' relative paths start at, and needs no `format`. By default it is [found](data.md#paths).
	AudioRoot string `yaml:"audio_root"`
}

// DatasetOptions are those of the formats in which Hugging Face keeps a dataset.
type DatasetOptions struct {
	ListOptions `yaml:",inline"`
	// Split names the one to read, of a folder that holds [several](data.md#hugging-face-datasets). It needs no `format`.
	Split string `yaml:"split"`
}

// Arrow is a folder that Hugging Face's `save_to_disk` wrote, or an Arrow file. Its columns are found as in `parquet`.
type Arrow struct {
	DatasetOptions `yaml:",inline"`
}

// AudioFolder is a folder whose `metadata.csv` or `metadata.jsonl` lists its files under `file_name`, as Hugging Face's does.
type AudioFolder struct {
	DatasetOptions `yaml:",inline"`
}

// Fairseq is a wav2vec manifest: a folder on the first line, and then a path and its number of samples on each. The text comes from the
// `.wrd` file of the same name, or else from the `.ltr`. `keep` and `columns` name other such files by their extensions, such as `km`.
type Fairseq struct {
	LabelOptions `yaml:",inline"`
	// AudioRoot replaces the folder on the first line.
	AudioRoot string `yaml:"audio_root"`
}

// Folder is every audio file under a folder. A key is the file's path from there, without its extension. Its only field, `label`,
// is the name of the folder that it lies in.
type Folder struct{}

// JSONL has one JSON object a line, such as WeNet's raw list or an AudioFolder's `metadata.jsonl`.
type JSONL struct {
	ListOptions `yaml:",inline"`
}

// Kaldi is a Kaldi data folder. `keep` and `columns` name its files.
type Kaldi struct {
	LabelOptions `yaml:",inline"`
	// Use is the list to read. The default is the first of them that the folder has.
	Use string `yaml:"use" choices:"wav.scp,feats.scp"`
}

// Lhotse is a Lhotse CutSet as JSON lines. `keep` and `columns` name the fields of a cut and of its first supervision, custom ones too.
type Lhotse struct {
	CutOptions `yaml:",inline"`
	// AudioRoot is the folder that the recordings' relative paths start at, in place of the job's `root`.
	AudioRoot string `yaml:"audio_root"`
	// LookBeside [finds that folder](data.md#paths) as for a NeMo manifest, so that it may be the one of the cuts.
	LookBeside bool `yaml:"look_beside"`
}

// CutOptions are those of the formats that list Lhotse's cuts.
type CutOptions struct {
	LabelOptions `yaml:",inline"`
	// Use is what is read of each cut: its audio, or its [stored features](lhotse.md#stored-features). The default is
	// `audio`, unless the first cut has no recording.
	Use string `yaml:"use" choices:"audio,features"`
	// Supervisions, if it is `one`, leaves out and counts each cut that has not exactly one supervision, which spans it to within 20 ms.
	Supervisions string `yaml:"supervisions" choices:"all,one"`
	// ChannelFrom names a custom field that [chooses among a cut's channels](lhotse.md#channels), in place of the job's `channel`.
	ChannelFrom string `yaml:"channel_from"`
}

// These are choices of [CutOptions].
const (
	UseAudio       = "audio"
	UseFeatures    = "features"
	OneSupervision = "one"
)

// LibriSpeech is a folder that holds `LibriSpeech/SUBSET/SPEAKER/CHAPTER/KEY.flac`. Subsets come in the order listed, and inside
// each the keys are sorted as text.
type LibriSpeech struct {
	// Subsets lists the folders to read. The default is all, by name.
	Subsets []string `yaml:"subsets"`
	// Rate, if set, makes audio at any other rate an error.
	Rate uint32 `yaml:"rate"`
	// Transcripts reads the texts too.
	Transcripts bool `yaml:"transcripts"`
}

// LJSpeech is LJSpeech's folder, raw (with `wavs/`) or as Parakeet prepares it (with `mel/`). A raw folder gives audio and text; a
// prepared one gives features.
type LJSpeech struct {
	// With is what is wanted beside them; `wav` is a prepared folder's.
	With string `yaml:"with" choices:"text,phones,wav"`
	// Split takes all lines, the first `valid_size`, or the rest.
	Split string `yaml:"split" choices:"all,valid,train"`
	// ValidSize counts the lines for validation.
	ValidSize uint32 `yaml:"valid_size"`
	// Rate, if set, makes raw audio at any other rate an error.
	Rate uint32 `yaml:"rate"`
	// Bins, if set, is the mel bands that a prepared folder should have been made with.
	Bins uint32 `yaml:"bins"`
	// Hop, if set, is the hop that it should have been made with.
	Hop uint32 `yaml:"hop_length"`
}

// NeMo is NeMo's JSON lines. A row with a `shard_id` lies in that tar.
type NeMo struct {
	ListOptions `yaml:",inline"`
	// Tars is a pattern for the tar files, each with its id at the end of its name, or else in the order of their ids. The default is
	// `audio_ID.tar` beside the manifest, or above `sharded_manifests`. Rows of other shards are left out and counted.
	Tars string `yaml:"tars"`
	// Text names the field that holds the transcript, as `columns.text` does.
	Text string `yaml:"text"`
	// Literal reads a row as NeMo does. Only `offset` makes it a segment, only a field that `columns` names picks its channel,
	// and its `shard_id` is never a position among tars that have numbers.
	Literal bool `yaml:"literal"`
}

// PaddleSpeech is PaddleSpeech's JSON lines. The columns of a line's second input or output end in `_1`, those of its third in
// `_2`, and so on.
type PaddleSpeech struct {
	// InputColumn names the inputs whatever they hold. Without it sound is `audio`, and arrays are `features`.
	InputColumn string `yaml:"input_column"`
	// FurtherInputs is the most inputs that a line may have beside its first. At 0 they get no columns.
	FurtherInputs int `yaml:"further_inputs"`
	// FurtherOutputs is the same for outputs.
	FurtherOutputs int `yaml:"further_outputs"`
}

// Parquet is a Parquet file, or a folder or a list of them, whose audio column holds
// bytes and a path, as Hugging Face's datasets writes it, or only one of the two. The bytes may be a list.
type Parquet struct {
	DatasetOptions `yaml:",inline"`
}

// Shar is a folder in Lhotse's Shar form: cuts.N.jsonl.gz, each with its cuts' audio in recording.N.tar or their
// features in features.N.tar. The N may be absent.
type Shar struct {
	CutOptions `yaml:",inline"`
}

// Shards is a list of tar files, one a line. Neighbouring members whose names
// differ only after the last dot are one utterance.
type Shards struct {
	// LowerCaseOnly does not take a member such as `a.WAV` for audio.
	LowerCaseOnly bool `yaml:"lower_case_only"`
	// IgnoreJSON does not read the fields of `.json` members.
	IgnoreJSON bool `yaml:"ignore_json"`
	// Columns names a member by its suffix, or a field of the `.json` member, for each role.
	Columns Columns `yaml:"columns"`
}

// SpeechBrain is SpeechBrain's JSON: one object, with an entry for each utterance under its key. Its CSV is a `table`.
type SpeechBrain struct {
	ListOptions `yaml:",inline"`
}

// Table is a CSV or TSV file with a row that names its columns, such as Common Voice's or SpeechBrain's.
type Table struct {
	ListOptions `yaml:",inline"`
}

// ValleX is a folder with a list of utterances and an HDF5 file of their codes and phones. It gives the values `codes`, `phones`,
// `text`, `seconds` and `language`.
type ValleX struct {
	// Languages, if set, lists the only ones that a line may have.
	Languages []string `yaml:"languages"`
	// MaxSeconds spares looking up a longer line, which then gives only its `seconds`, for a filter to leave it out.
	MaxSeconds float64 `yaml:"max_seconds"`
}

// VITS is a file list without a header, as VITS, Tacotron and StyleTTS have: `PATH|text`, with a speaker's number before or after the
// text, or `PATH|speaker|language|text`. For `columns` and `keep`, the columns are named by their numbers from 1.
type VITS struct {
	ListOptions `yaml:",inline"`
}

// WebDataset is one tar file. Members whose names agree up to the first dot are one utterance, wherever they lie.
type WebDataset struct {
	// Columns names a member by its suffix, or a field of the `.json` member, for each role.
	Columns Columns `yaml:"columns"`
}

// WeNet is whatever WeNet would be given: a list that is raw if it starts with
// a brace and is otherwise of shards, whatever their names. A folder is one of audio.
type WeNet struct{}
