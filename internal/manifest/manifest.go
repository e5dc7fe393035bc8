// Package manifest reads the lists and folders that describe a corpus, and
// indexes them into a cached catalog. Each format is one file.
//
// Lengths come from the files' headers. A line that cannot be understood fails
// the index and is named; a file that cannot be read is left out and listed.
package manifest

import (
	"cmp"
	"maps"
	"slices"

	"github.com/speechfeed/speechfeed/internal/strict"
)

// Data is one manifest or folder of a job, or a pattern that stands for several.
type Data struct {
	// Path names a manifest or a folder, or is a pattern for several.
	Path string `yaml:"path" required:"true"`
	// Format is recognised from the content by default. A format's own options need it.
	Format string `yaml:"format,omitempty"`
	// Keep lists further fields of the manifest, which become text values and are delivered as lists of strings: a column, a JSON key,
	// a supervision's or custom field, a tar member's suffix, or a Kaldi file such as `utt2lang`. It works for `jsonl`, `lhotse`,
	// `shar`, `nemo`, `table`, `parquet`, `kaldi` and tars, and `speaker` and `text` for every format that has them. A row that lacks
	// one is left out and listed.
	Keep []string `yaml:"keep,omitempty"`
	// Weight is this entry's share of a training epoch's audio time, relative to the other entries' weights.
	Weight *float64 `yaml:"weight,omitempty" json:"-"`
	Trust  `yaml:",inline"`
	// Options are the format's own keys.
	Options map[string]any `yaml:",inline" json:",omitempty"`
}

// DecodeValue reads a bare path, or a map of path, format and the format's options.
func (d *Data) DecodeValue(value any) error {
	entries, isMap := value.(map[string]any)
	if !isMap {
		return strict.Decode(value, &d.Path)
	}
	d.Options = maps.Clone(entries)
	delete(d.Options, "path")
	delete(d.Options, "format")
	delete(d.Options, "keep")
	delete(d.Options, "weight")
	err := cmp.Or(
		d.take(d.Options),
		strict.At(strict.Decode(entries["keep"], &d.Keep), "keep"),
		strict.At(strict.Decode(entries["weight"], &d.Weight), "weight"),
		strict.At(strict.Decode(entries["path"], &d.Path), "path"),
		strict.At(strict.Decode(entries["format"], &d.Format), "format"))
	if err != nil {
		return err
	}
	if d.Format == "" {
		// Options belong to a format, so without one only these keys are known.
		return strict.Decode(value, &struct {
			Path   string   `yaml:"path"`
			Format string   `yaml:"format"`
			Keep   []string `yaml:"keep"`
			Weight float64  `yaml:"weight"`
			// Only tables have columns, so these may come without their format.
			Columns columnRoles `yaml:"columns"`
			Trust   `yaml:",inline"`
		}{})
	}
	_, err = d.reader()
	return err
}

// A reader is a struct whose yaml-tagged fields are its format's options.
type reader interface {
	// read lists the utterances of s.path, in order.
	read(s *scan) error
}

type format struct {
	// defaults returns a reader with its default options.
	defaults func() reader
	// named, if set, claims a binary file by its path.
	named func(path string) bool
	// recognises, if set, says whether a text file or a folder is of this format.
	recognises func(g glimpse) bool
}

var formats = map[string]format{}

func register(name string, f format) { formats[name] = f }

func (d *Data) reader() (reader, error) {
	f, known := formats[d.Format]
	if !known {
		return nil, strict.At(strict.Unknown("format", d.Format, slices.Collect(maps.Keys(formats))), "format")
	}
	r := f.defaults()
	return r, strict.Decode(d.Options, r)
}
