package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strings"

	"github.com/speechfeed/speechfeed/internal/base/textfile"
	"github.com/speechfeed/speechfeed/internal/job/format"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

// fairseqLength is the name under which a row holds its length, and which gives that its unit.
const fairseqLength = "number of samples"

var fairseqLine = regexp.MustCompile(`^([^\t]+)\t *(\d+)\s*$`)

var fairseqSupport = formatSupport{
	newReader: func(options any) reader { return &fairseq{Fairseq: options.(*format.Fairseq)} },
	recognises: func(head fileHead) bool {
		if len(head.lines) < 2 || strings.Contains(head.firstLine, "\t") {
			return false
		}
		match := fairseqLine.FindStringSubmatch(head.lines[1].text)
		return match != nil && isAudioName(strings.TrimSpace(match[1]))
	},
}

// fairseq reads [format.Fairseq].
type fairseq struct {
	*format.Fairseq
}

func (r *fairseq) read(s *scan) error {
	labels, err := readFairseqLabels(s, r.Columns)
	if err != nil {
		return err
	}
	if r.Columns.Audio != "" && r.Columns.Audio != noColumn {
		return fmt.Errorf("%s lists its audio itself, so columns can only turn that off, with {audio: none}", s.path)
	}
	columns := format.Columns{Audio: r.Columns.Audio, Text: cmp.Or(r.Columns.Text, textColumn), Speaker: r.Columns.Speaker, Duration: fairseqLength, Unit: "samples"}
	finder := newRoleFinder(columns, &dialect{})
	l, root := &layout{finder: finder, of: finder.named}, s.newAudioRoot(r.AudioRoot)
	folder, rows := "", 0
	err = s.lines(s.path, func(number int, line string) error {
		if folder == "" {
			folder = strings.TrimSpace(line)
			if r.AudioRoot != "" {
				folder = "."
			}
			return nil
		}
		match := fairseqLine.FindStringSubmatch(line)
		if match == nil {
			return fmt.Errorf("%s:%d: the line must be a path and its number of samples, separated by a tab", s.path, number)
		}
		row := &namedRow{layout: l, fields: record{fairseqLength: match[2]}, line: number, listed: strings.TrimSpace(match[1])}
		if !finder.hasAudio() {
			row.key = keyOfPath(row.listed)
		}
		for _, file := range labels {
			if rows < len(file.lines) {
				row.fields[file.field] = file.lines[rows]
			}
		}
		rows++
		listed := pathname.Resolve(folder, row.listed)
		return root.enqueue(listed, row.fields, func(t *task, base string) error {
			row.emitFile(t, base, listed)
			return nil
		})
	})
	for _, file := range labels {
		err = cmp.Or(err, file.check(s.path, rows))
	}
	return cmp.Or(root.flush(), err)
}

// A fairseqLabels is a file with a line for each row of the manifest.
type fairseqLabels struct {
	path, field string
	lines       []string
}

// check refuses a file of another length, whose lines cannot be matched with the rows.
func (f *fairseqLabels) check(manifest string, rows int) error {
	if len(f.lines) < rows || strings.Join(f.lines[rows:], "") != "" {
		return fmt.Errorf("%s has %d lines, but %s lists %d files: make it again, with a line for each", f.path, len(f.lines), manifest, rows)
	}
	return nil
}

// readFairseqLabels reads the transcripts, and the files whose extensions the job names.
func readFairseqLabels(s *scan, columns format.Labels) (labels []*fairseqLabels, err error) {
	add := func(file *fairseqLabels, err error, required bool) error {
		if err == nil {
			labels = append(labels, file)
		}
		if errors.Is(err, fs.ErrNotExist) && !required {
			return nil
		}
		return err
	}
	if columns.Text == "" {
		text, err := readFairseqText(s)
		if err := add(text, err, false); err != nil {
			return nil, err
		}
	}
	for _, wanted := range s.wantedFields(columns.Text, columns.Speaker) {
		if wanted.name != textColumn {
			file, err := readFairseqFile(s, wanted.name)
			if err := add(file, err, wanted.required); err != nil {
				return nil, fmt.Errorf("%s: %w", wanted.key, err)
			}
		}
	}
	return labels, nil
}

func readFairseqText(s *scan) (*fairseqLabels, error) {
	text, err := readFairseqFile(s, "wrd")
	if errors.Is(err, fs.ErrNotExist) {
		text, err = readFairseqFile(s, "ltr")
		for i, letters := range text.lines {
			text.lines[i] = strings.TrimSpace(strings.ReplaceAll(strings.ReplaceAll(letters, " ", ""), "|", " "))
		}
	}
	text.field = textColumn
	return text, err
}

// readFairseqFile keeps blank lines, since a line belongs to its row by its place alone.
func readFairseqFile(s *scan, extension string) (*fairseqLabels, error) {
	bare := withoutQuery(s.path)
	stem, query := strings.TrimSuffix(bare, ".gz"), s.path[len(bare):] // A signature may be one for the whole folder.
	file := &fairseqLabels{path: stemOf(stem) + "." + extension + query, field: extension}
	content, err := s.unpacked(file.path)
	if err != nil {
		return file, err
	}
	defer content.Close()
	return file, textfile.Lines(file.path, content, func(_ int, line string) error {
		file.lines = append(file.lines, strings.TrimSpace(line))
		return nil
	})
}
