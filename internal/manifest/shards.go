package manifest

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/speechfeed/speechfeed/internal/catalog"
	"github.com/speechfeed/speechfeed/internal/storage"
)

var tarName = regexp.MustCompile(`(?i)^[^{].*\.(tar|tgz|tar\.(gz|bz2|xz))$`)

func init() {
	register("shards", format{
		defaults:   func() reader { return new(shards) },
		recognises: func(g glimpse) bool { return tarName.MatchString(g.firstLine) },
	})
}

// shards is a list of tar files, one a line. Neighbouring members whose names
// differ only after the last dot are one utterance.
type shards struct {
	// LowerCaseOnly does not take a member such as a.WAV for audio.
	LowerCaseOnly bool `yaml:"lower_case_only"`
}

var textMembers = map[string]string{".txt": textColumn, ".speaker": speakerColumn}

// A sample is the members of one utterance, while they are being read.
type sample struct {
	key   string
	row   catalog.Row
	audio bool
	// other is the name of a member that was passed over.
	other string
	err   error
}

func (r *shards) read(s *scan) error {
	return s.lines(s.path, func(number int, line string) error {
		return s.apart(func(t *task) error {
			shard := s.resolve(strings.TrimSpace(line))
			if err := r.readShard(t, number, shard); err != nil {
				return fmt.Errorf("%s:%d: %w", s.path, number, err)
			}
			return nil
		})
	})
}

func (r *shards) readShard(t *task, line int, shard string) error {
	file, plainPath, err := t.scan.openPlain(shard)
	if err != nil {
		return err
	}
	defer file.Close()
	position := io.NewSectionReader(file, 0, file.Info().Size)
	members := tar.NewReader(position)
	var open sample
	for t.scan.ctx.Err() == nil {
		member, err := members.Next()
		if errors.Is(err, io.EOF) {
			open.close(t, line, shard)
			return nil
		}
		if err != nil {
			return fmt.Errorf("%s is not a whole tar file: %w: copy it again, or remove its line", shard, err)
		}
		extension := path.Ext(member.Name)
		if member.Typeflag == tar.TypeDir || extension == "" {
			continue
		}
		if key := strings.TrimSuffix(member.Name, extension); key != open.key {
			open.close(t, line, shard)
			open = sample{key: key}
		}
		if !r.LowerCaseOnly {
			extension = strings.ToLower(extension)
		}
		offset, _ := position.Seek(0, io.SeekCurrent)
		open.add(file, plainPath, member, extension, offset)
	}
	return t.scan.ctx.Err()
}

func (s *sample) add(file storage.File, shard string, member *tar.Header, extension string, offset int64) {
	column, isText := textMembers[extension]
	var err error
	switch {
	case !isText && (!isAudioName(extension) || extension != strings.ToLower(extension)):
		s.other = member.Name
	case member.Typeflag != tar.TypeReg:
		err = unreadable(shard, fmt.Errorf("%s is a link or a sparse file: pack it with tar --dereference --hard-dereference", member.Name))
	case isText:
		var text string
		text, err = memberText(file, member, offset)
		s.row.SetText(column, text)
		err = unreadable(shard, err)
	case s.audio:
		err = unreadable(shard, fmt.Errorf("%s is a second audio member for this key: rename one", member.Name))
	default:
		var source catalog.Source
		source, err = audioWithin(file, shard, offset, member.Size)
		s.row.SetSource(audioColumn, catalog.Audio, source)
		s.audio = true
	}
	if s.err == nil {
		s.err = err
	}
}

func memberText(file storage.File, member *tar.Header, offset int64) (string, error) {
	if member.Size > maxLineBytes {
		return "", fmt.Errorf("%s is over the limit of %d bytes for a text", member.Name, maxLineBytes)
	}
	text := make([]byte, member.Size)
	if _, err := io.ReadFull(io.NewSectionReader(file, offset, member.Size), text); err != nil {
		return "", err
	}
	if !utf8.Valid(text) {
		return "", fmt.Errorf("%s is not UTF-8 text: save it as UTF-8", member.Name)
	}
	return string(bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\uFEFF")))), nil
}

func (s *sample) close(t *task, line int, shard string) {
	if s.err == nil && !s.audio {
		switch {
		case isAudioName(s.other):
			s.err = unreadable(shard, fmt.Errorf("%s is not taken for audio, as its extension is not in lower case: rename it", s.other))
		case s.row.Cells != nil:
			s.err = unreadable(shard, errors.New("it has no audio member next to its text"))
		case s.other != "":
			t.scan.note("%s: passed over %s, which belongs to no utterance", shard, s.other)
			return
		default:
			return
		}
	}
	t.emit(line, s.key, func(row *catalog.Row) error {
		row.Cells = s.row.Cells
		return s.err
	})
}
