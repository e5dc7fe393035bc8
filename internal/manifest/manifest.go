// Package manifest reads the lists and folders that describe a corpus, and
// indexes them into a cached catalog. Each format is one file.
//
// Lengths come from the files' headers. A line that cannot be understood fails
// the index and is named; a file that cannot be read is left out and listed.
package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/internal/strict"
)

// Data is one manifest or folder of a job.
type Data struct {
	Path string `yaml:"path"`
	// Format is recognised from the content when it is empty.
	Format string `yaml:"format,omitempty"`
	Trust  `yaml:",inline"`
	// Options are the format's own keys.
	Options map[string]any `yaml:",inline"`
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
	err := cmp.Or(
		d.Trust.take(d.Options),
		strict.At(strict.Decode(entries["path"], &d.Path), "path"),
		strict.At(strict.Decode(entries["format"], &d.Format), "format"))
	if err != nil {
		return err
	}
	if d.Format == "" {
		// Options belong to a format, so without one only these keys are known.
		return strict.Decode(value, &struct {
			Path   string `yaml:"path"`
			Format string `yaml:"format"`
			Trust  `yaml:",inline"`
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
	// recognises, if set, says whether a file or folder is of this format. At most one format may say so.
	recognises func(g glimpse) bool
}

// A glimpse is what a format is recognised by.
type glimpse struct {
	// firstLine is a file's first line that is not blank, trimmed. Only a folder has none.
	firstLine string
	// members lists a folder.
	members []storage.Entry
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

func (s *scan) glimpse() (g glimpse, err error) {
	info, err := s.store.Stat(s.ctx, s.path)
	switch {
	case err != nil:
	case info.Folder:
		g.members, err = s.list(s.path)
	default:
		g.firstLine, err = s.firstLine(s.path)
	}
	return g, err
}

// recognise names the format of s.path. A folder that no format claims is a folder of audio.
func (s *scan) recognise() (string, error) {
	g, err := s.glimpse()
	if err != nil {
		return "", err
	}
	names := slices.Sorted(maps.Keys(formats))
	for _, name := range names {
		if recognises := formats[name].recognises; recognises != nil && recognises(g) {
			return name, nil
		}
	}
	if g.firstLine == "" {
		return folderFormat, nil
	}
	return "", fmt.Errorf("%s: cannot tell its format from its first line, %.80q: write data: {path: ..., format: ...} with one of %v",
		s.path, g.firstLine, names)
}
