package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/speechfeed/speechfeed/internal/catalog"
	"github.com/speechfeed/speechfeed/internal/storage"
)

const (
	kaldiAudio    = "wav.scp"
	kaldiFeatures = "feats.scp"
	kaldiSegments = "segments"
)

var archiveOffset = regexp.MustCompile(`^(.+):(\d{1,18})$`)

func init() {
	register("kaldi", format{
		defaults:   func() reader { return new(kaldi) },
		recognises: func(g glimpse) bool { return holdsFile(g.members, kaldiAudio) || holdsFile(g.members, kaldiFeatures) },
	})
}

// kaldi is a Kaldi data folder.
type kaldi struct {
	// Use is the list to read. The default is the first of them that the folder has.
	Use string `yaml:"use" choices:"wav.scp,feats.scp"`
}

type kaldiScan struct {
	*scan
	// labels holds a table for each column.
	labels map[string]kaldiTable
	order  []string
}

func (r *kaldi) read(s *scan) error {
	members, err := s.list(s.path)
	if err != nil {
		return err
	}
	k := &kaldiScan{scan: s, labels: map[string]kaldiTable{}, order: append([]string{textColumn, speakerColumn}, s.keep...)}
	for _, column := range k.order {
		if name := cmp.Or(map[string]string{speakerColumn: "utt2spk"}[column], column); holdsFile(members, name) {
			if k.labels[column], err = s.kaldiTable(storage.Resolve(s.path, name), nil); err != nil {
				return err
			}
		}
	}
	switch {
	case r.Use == kaldiFeatures || r.Use == "" && !holdsFile(members, kaldiAudio):
		files := newArrayFiles(s)
		return k.rows(kaldiFeatures, func(_ *task, row *catalog.Row, place string) error {
			source, err := files.matrix(place)
			row.SetSource(featuresColumn, catalog.Frames, source)
			return err
		})
	case holdsFile(members, kaldiSegments):
		return k.readSegments()
	default:
		return k.rows(kaldiAudio, func(t *task, row *catalog.Row, place string) error {
			if err := refuseCommand(place); err != nil {
				return err
			}
			return t.setKaldiAudio(row, place, part{seconds: toTheEnd})
		})
	}
}

func refuseCommand(place string) error {
	switch {
	case strings.HasSuffix(place, "|"):
		return fmt.Errorf("%.200q is a command, and commands are never run: list the audio file itself, which needs no converting "+
			"(the stage resample sets the rate, and channel picks one), or save the command's output as a file", place)
	case place == "":
		return errors.New("expected a key and a path")
	}
	return nil
}

// rows emits a row for each line of the named file.
func (k *kaldiScan) rows(name string, setSource func(t *task, row *catalog.Row, value string) error) error {
	return k.within(storage.Resolve(k.path, name), func(file *scan) error {
		file.listedIn(file.path)
		file.uniqueKeys = true
		return file.parseLines(file.path, func(t *task, number int, line string) error {
			key, value := splitKaldiLine(line)
			t.emit(number, key, func(row *catalog.Row) error {
				err := setSource(t, row, value)
				for _, column := range k.order {
					record(k.labels[column]).give(row, column, key)
				}
				return err
			})
			return nil
		})
	})
}

func (k *kaldiScan) readSegments() error {
	recordings, err := k.kaldiTable(storage.Resolve(k.path, kaldiAudio), refuseCommand)
	if err != nil {
		return err
	}
	return k.rows(kaldiSegments, func(t *task, row *catalog.Row, value string) error {
		words := strings.Fields(value)
		if len(words) != 3 && len(words) != 4 {
			return fmt.Errorf("expected KEY RECORDING START END, and perhaps a channel; got %.80q after the key", value)
		}
		place, listed := recordings[words[0]]
		if !listed {
			return fmt.Errorf("its recording %q is not in %s: add it there, or remove this line", words[0], kaldiAudio)
		}
		fields := record{"start": words[1], "end": words[2], "channel": strings.Join(words[3:], "")}
		if end, err := strconv.ParseFloat(words[2], 64); err == nil && end == -1 {
			delete(fields, "end")
		}
		p, err := fields.partOf("start", "end", "", "channel")
		if err != nil {
			return err
		}
		return t.setKaldiAudio(row, place, p)
	})
}

// setKaldiAudio reads "path", or "path:offset" for a WAV file inside an archive.
func (t *task) setKaldiAudio(row *catalog.Row, place string, p part) error {
	inside := archiveOffset.FindStringSubmatch(place)
	if inside == nil {
		return t.setAudio(row, t.scan.resolve(place), p)
	}
	path := t.scan.resolve(inside[1])
	file, err := t.scan.store.Open(t.scan.ctx, path)
	if err != nil {
		return unreadable(path, err)
	}
	defer file.Close()
	offset, _ := strconv.ParseInt(inside[2], 10, 64)
	whole, err := t.scan.audioIn(file, path, offset, max(0, file.Info().Size-offset))
	if err != nil {
		return err
	}
	return t.setPart(row, whole, p)
}
