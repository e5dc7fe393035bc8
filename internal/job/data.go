package job

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/job/format"
)

// Data is one manifest, folder or audio file of a job, or a pattern that stands for several.
type Data struct {
	// Path names a manifest, a folder or an audio file, or is a pattern for several.
	Path string `yaml:"path" required:"true"`
	// Format is recognised from the content by default. A format's own options, but for `columns`, `audio_root` and `split`, need it.
	Format string `yaml:"format,omitempty"`
	// ByFormat has, under a format's name, options that replace the entry's own if the data proves to be of that format.
	// Among them, `from` gives kept columns other fields: `{lhotse: {use: audio, from: {lang: supervision.language}}}`.
	ByFormat map[string]any `yaml:"by_format,omitempty" json:",omitempty"`
	// Keep lists further fields of the manifest, which are delivered: a column, a JSON key, a supervision's or custom field, a tar
	// member's suffix, or a Kaldi file such as `utt2lang`. A list of names keeps them as text, and a map gives each
	// [a type](data.md#typed-columns). A row that lacks one is left out and listed.
	Keep Keep `yaml:"keep,omitempty"`
	// Set gives all rows of this entry a constant, in place of any field of that name. It is delivered if it is kept.
	Set map[string]any `yaml:"set,omitempty" json:",omitempty"`
	// Compared lists the fields that the job's filter compares or its functions read, and that not all of its entries keep. See [Job.DataToIndex].
	Compared []string `yaml:"-" json:",omitempty"`
	// WantsFeatures makes stored features the default of a format that has audio too, for a stage that draws features.
	WantsFeatures bool `yaml:"-" json:",omitempty"`
	// Weight is this entry's share of a training epoch, relative to the other weights in its list. `mix.by` says of what.
	Weight *float64 `yaml:"weight,omitempty" json:"-"`
	Trust  `yaml:",inline"`
	// Options are the format's own keys.
	Options map[string]any `yaml:",inline" json:",omitempty"`

	// groups lists those that the entry lies in, the outermost first.
	groups []*groupPlace
}

// DecodeValue reads a bare path, or a map of path, format and the format's options.
func (d *Data) DecodeValue(value any) error {
	entries, isMap := value.(map[string]any)
	if !isMap {
		return strict.Decode(value, &d.Path)
	}
	type plainData Data // without this method
	own, ownKeys := map[string]any{}, strict.Keys(d)
	d.Options = map[string]any{}
	for key, value := range entries {
		if slices.Contains(ownKeys, key) {
			own[key] = value
		} else {
			d.Options[key] = value
		}
	}
	if err := strict.Decode(own, (*plainData)(d)); err != nil {
		return err
	}
	if d.Keep.Named(AudioValue) != nil {
		return strict.Errorf("keep", "audio names the samples, so it cannot be kept: remove it, or keep that field under another name with from")
	}
	return cmp.Or(checkConstants(d.Set), d.checkTrust(), d.checkOptions(ownKeys), d.checkByFormat())
}

func checkConstants(set map[string]any) error {
	for _, name := range slices.Sorted(maps.Keys(set)) {
		if name == AudioValue || set[name] == nil {
			return strict.At(errors.New("a constant needs a value, and another name than audio"), "set", name)
		}
	}
	return nil
}

// AudioField returns the name that `columns` gives the audio's field, if any.
func (d *Data) AudioField() string {
	var columns format.Columns
	_ = strict.Decode(d.Options["columns"], &columns) // DecodeValue has checked it.
	return columns.Audio
}

func (d *Data) checkOptions(ownKeys []string) error {
	// The options of Parquet serve many formats with named fields, so they may come without their format.
	options, err := format.Options(cmp.Or(d.Format, "parquet"), nil)
	if err != nil {
		return err
	}
	known := append(strict.Keys(options), ownKeys...)
	for _, key := range slices.Sorted(maps.Keys(d.Options)) {
		if !slices.Contains(known, key) {
			return strict.At(strict.Unknown("key", key, known), key)
		}
	}
	return strict.Decode(d.Options, options)
}

// MaxDeclaredRate is the highest sample rate that a manifest or a job may vouch for.
const MaxDeclaredRate = 1_000_000

// Trust lets indexing take the manifest's word for the audio, and leave the files unopened.
type Trust struct {
	// Lengths takes the manifest's word for the durations, and [skips reading the headers](storage.md#trusting-the-manifest).
	Lengths bool `yaml:"trust_lengths,omitempty"`
	// SampleRate is the rate, for `trust_lengths`, of the rows for which the manifest gives none.
	SampleRate int `yaml:"sample_rate,omitempty"`
}

func (t *Trust) checkTrust() error {
	switch {
	case t.SampleRate < 0 || t.SampleRate > MaxDeclaredRate:
		return strict.Errorf("sample_rate", "must be from 1 to %d", MaxDeclaredRate)
	case t.SampleRate > 0 && !t.Lengths:
		return strict.Errorf("sample_rate", "applies only with trust_lengths: true; to convert the audio, add the stage resample")
	}
	return nil
}
