package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/speechfeed/speechfeed/internal/audio"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/index/probe"
	"github.com/speechfeed/speechfeed/internal/job/format"
	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

const (
	kaldiAudio    = "wav.scp"
	kaldiFeatures = "feats.scp"
	kaldiSegments = "segments"
	kaldiSpeakers = "utt2spk"
)

var archiveOffset = regexp.MustCompile(`^(.+):(\d{1,18})$`)

var kaldiSupport = formatSupport{
	newReader: func(options any) reader { return &kaldi{Kaldi: options.(*format.Kaldi)} },
	recognises: func(head fileHead) bool {
		return holdsFile(head.members, kaldiAudio) || holdsFile(head.members, kaldiFeatures)
	},
}

// kaldi reads [format.Kaldi].
type kaldi struct {
	*format.Kaldi
}

// A kaldiScan is one pass over a data folder. It holds the labels in memory, since each file may have its own order.
type kaldiScan struct {
	*scan
	// audio, text and speaker name the files that have those roles, or are noColumn.
	audio, text, speaker string
	// labels holds a table for each file that is wanted and there, by its name.
	labels map[string]kaldiTable
	// labelFiles names those of the text and the speaker that the folder has. They must list only utterances that have audio.
	labelFiles []string
}

func (r *kaldi) read(s *scan) error {
	members, err := s.list(s.path)
	if err != nil {
		return err
	}
	named := r.Columns
	k := &kaldiScan{scan: s, audio: cmp.Or(named.Audio, kaldiAudio), text: cmp.Or(named.Text, textColumn), speaker: cmp.Or(named.Speaker, kaldiSpeakers)}
	if err := k.readLabels(members, named); err != nil {
		return err
	}
	switch {
	case r.Use == kaldiFeatures || r.Use == "" && named.Audio == "" && !holdsFile(members, kaldiAudio):
		return k.rows(kaldiFeatures, func(_ *task, row *catalog.Row, place string) error {
			source, err := asFeatures(s.arrays.matrix(place))
			row.SetSource(featuresColumn, catalog.Frames, source)
			return err
		})
	case holdsFile(members, kaldiSegments):
		return k.readSegments()
	case k.audio == noColumn:
		return k.readWithoutAudio(members)
	default:
		return k.rows(k.audio, func(t *task, row *catalog.Row, place string) error {
			if err := refuseCommand(place); err != nil {
				return err
			}
			return t.setKaldiAudio(row, place, part{seconds: untilFileEnd})
		})
	}
}

func (k *kaldiScan) readLabels(members []storage.Entry, named format.Labels) (err error) {
	k.labels = map[string]kaldiTable{}
	for _, wanted := range append([]wantedField{{name: k.text}, {name: k.speaker}}, k.wantedFields(named.Text, named.Speaker)...) {
		switch {
		case wanted.name == speakerColumn && wanted.key == "keep", k.labels[wanted.name] != nil, k.holdsTurns(wanted.name):
		case holdsFile(members, wanted.name):
			if k.labels[wanted.name], err = k.kaldiTable(pathname.Resolve(k.path, wanted.name), nil); err != nil {
				return err
			}
		case wanted.required:
			return fmt.Errorf("%s: it has no file %q, which %s names", k.path, wanted.name, wanted.key)
		}
	}
	k.labelFiles = slices.DeleteFunc([]string{k.text, k.speaker}, func(name string) bool { return k.labels[name] == nil })
	return nil
}

// holdsTurns reports whether a file is kept as segments, and is an RTTM file for all recordings rather than a table.
func (k *kaldiScan) holdsTurns(name string) bool {
	return strings.HasSuffix(name, "rttm") && !strings.Contains(name, "2") &&
		slices.ContainsFunc(k.kept, func(c keptColumn) bool { return c.kind == catalog.Segments && c.Field() == name })
}

// readWithoutAudio lists the utterances by the first file that has a line for each.
func (k *kaldiScan) readWithoutAudio(members []storage.Entry) error {
	lists := []string{kaldiAudio, kaldiFeatures, k.text, k.speaker}
	for _, wanted := range k.wantedFields() {
		lists = append(lists, wanted.name)
	}
	first := max(0, slices.IndexFunc(lists, func(name string) bool { return holdsFile(members, name) }))
	return k.rows(lists[first], func(*task, *catalog.Row, string) error { return nil })
}

// label gives the row its text and its speaker, and offers its lines of the other files. Those are found by
// the utterance's key or, in a file about recordings or speakers, such as reco2dur or spk2gender, by theirs.
func (k *kaldiScan) label(t *task, row *catalog.Row, key string) {
	if text, present := k.labels[k.text][key]; present {
		row.SetText(textColumn, text)
	}
	speaker, present := k.labels[k.speaker][key]
	if present {
		row.SetText(speakerColumn, speaker)
	}
	clear(t.spareFields)
	t.offer.fields, t.offer.stored = t.spareFields, t.kaldiAudioEntry
	for _, c := range k.kept {
		name := c.Field()
		value, present := k.labels[name][key]
		switch {
		case present:
		case k.holdsTurns(name):
			value, present = pathname.Resolve(k.path, name), true
		case strings.HasPrefix(name, "spk2"):
			value, present = k.labels[name][speaker]
		case strings.HasPrefix(name, "reco2") || c.mayListFiles():
			value, present = k.labels[name][t.offer.recordingName]
		}
		if present && !isLabel(name) {
			t.offer.fields[name] = value
		}
	}
}

func refuseCommand(place string) error {
	switch {
	case strings.HasSuffix(place, "|"):
		return fmt.Errorf("%.200q is a command, and commands are never run: list the audio file itself, which needs no converting "+
			"(the stage resample sets the rate, and channel, or a fifth word in segments, picks one), or save the command's output as a file", place)
	case place == "":
		return errors.New("expected a key and a path")
	}
	return nil
}

// rows emits a row for each line of the named file, and an unreadable one for each utterance that only the labels know.
func (k *kaldiScan) rows(name string, setSource func(t *task, row *catalog.Row, value string) error) error {
	listed := map[string]bool{}
	err := k.within(pathname.Resolve(k.path, name), func(file *scan) error {
		file.listedIn(file.path)
		file.uniqueKeys = true
		return file.lines(file.path, func(number int, line string) error {
			key, value := splitKaldiLine(line)
			if len(k.labelFiles) > 0 {
				listed[strings.Clone(key)] = true
			}
			return file.enqueue(func(t *task) error {
				t.emit(number, key, func(row *catalog.Row) error {
					t.offer.recordingName = key
					err := setSource(t, row, value)
					k.label(t, row, key)
					return err
				})
				return nil
			})
		})
	})
	if err != nil || k.labelsOnly(listed) {
		return err
	}
	for _, labelFile := range k.labelFiles {
		if err := k.emitUnlisted(labelFile, name, listed); err != nil {
			return err
		}
	}
	return nil
}

// labelsOnly reports whether all texts and speakers are those of listed utterances.
func (k *kaldiScan) labelsOnly(listed map[string]bool) bool {
	for _, name := range k.labelFiles {
		for key := range k.labels[name] {
			if !listed[key] {
				return false
			}
		}
	}
	return true
}

// emitUnlisted reads a file of labels again, since a table keeps no line numbers. It adds what it emits to listed.
func (k *kaldiScan) emitUnlisted(labelFile, list string, listed map[string]bool) error {
	lacking := probe.Unreadable(pathname.Resolve(k.path, list), fmt.Errorf("it has no line for this utterance: add one, or remove the utterance from %s", labelFile))
	return k.within(pathname.Resolve(k.path, labelFile), func(file *scan) error {
		return file.lines(file.path, func(number int, line string) error {
			key, _ := splitKaldiLine(line)
			if listed[key] {
				return nil
			}
			listed[key] = true
			return file.enqueue(func(t *task) error {
				t.emit(number, key, func(*catalog.Row) error { return lacking })
				return nil
			})
		})
	})
}

func (k *kaldiScan) readSegments() (err error) {
	var recordings kaldiTable
	if k.audio != noColumn {
		if recordings, err = k.kaldiTable(pathname.Resolve(k.path, k.audio), refuseCommand); err != nil {
			return err
		}
	}
	return k.rows(kaldiSegments, func(t *task, row *catalog.Row, value string) error {
		words := strings.Fields(value)
		if len(words) != 3 && len(words) != 4 {
			return fmt.Errorf("expected KEY RECORDING START END, and perhaps a channel; got %.80q after the key", value)
		}
		place, listed := recordings[words[0]]
		if !listed && k.audio != noColumn {
			return fmt.Errorf("its recording %q is not in %s: add it there, or remove this line", words[0], k.audio)
		}
		fields := record{"start": words[1], "end": words[2], "channel": strings.Join(words[3:], "")}
		if end, err := strconv.ParseFloat(words[2], 64); err == nil && end == -1 {
			delete(fields, "end")
		}
		p, err := fields.partOf("start", "end", "", "channel")
		t.offer.recordingName, t.offer.span = words[0], p.spanWithoutAudio()
		if err != nil || k.audio == noColumn {
			return err
		}
		return t.setKaldiAudio(row, place, p)
	})
}

// setKaldiAudio reads "path", or "path:offset" for an audio file inside an archive.
func (t *task) setKaldiAudio(row *catalog.Row, place string, p part) error {
	whole, found, err := t.kaldiAudioEntry(nil, place)
	switch {
	case !found:
		return t.setAudio(row, t.scan.resolve(place), p)
	case err != nil:
		return err
	default:
		return t.setPart(row, whole, p)
	}
}

// kaldiAudioEntry is a [storedFinder] for audio at "path:offset". The column is nil for the row's own audio.
func (t *task) kaldiAudioEntry(c *keptColumn, place string) (whole catalog.Source, found bool, err error) {
	if strings.HasSuffix(place, "|") {
		return whole, true, refuseCommand(place)
	}
	inside := archiveOffset.FindStringSubmatch(place)
	if inside == nil || c != nil && !c.isAudio() {
		return whole, false, nil
	}
	path := t.scan.resolve(inside[1])
	entry, _ := strconv.ParseInt(inside[2], 10, 64)
	whole, err = t.scan.probeFile(path, fmt.Sprint("audio entry ", entry), func(file storage.File) (catalog.Source, error) {
		offset, size, err := audioEntry(file, file.Info().Size, entry)
		if err != nil {
			return catalog.Source{}, probe.Unreadable(path, err)
		}
		return probe.Audio(file, path, offset, size)
	})
	return whole, true, err
}

// audioEntry finds the bytes of the audio file in an archive's entry. Kaldi stores a bare WAV file.
// kaldiio stores any other after "AUDIO", a byte that counts the bytes of its size, and that size.
func audioEntry(archive io.ReaderAt, archiveSize, entry int64) (offset, size int64, err error) {
	const tag, mostSizeBytes = "AUDIO", 7
	left := archiveSize - entry
	if left <= 0 {
		return 0, 0, fmt.Errorf("it has %d bytes, so no entry starts at %d: copy it again, or write %s again", archiveSize, entry, kaldiAudio)
	}
	head := make([]byte, len(tag)+1+mostSizeBytes)
	if _, err := archive.ReadAt(head, entry); err != nil && !errors.Is(err, io.EOF) {
		return 0, 0, err
	}
	rest, tagged := bytes.CutPrefix(head, []byte(tag))
	if !tagged || rest[0] > mostSizeBytes {
		size, err = audio.EntrySize(io.NewSectionReader(archive, entry, left), left)
		return entry, size, err
	}
	for _, digit := range slices.Backward(rest[1 : 1+rest[0]]) {
		size = size<<8 | int64(digit)
	}
	offset = entry + int64(len(tag)+1) + int64(rest[0])
	if size > archiveSize-offset {
		return 0, 0, fmt.Errorf("it is cut short inside the entry at %d: copy it again", entry)
	}
	return offset, size, nil
}

// A kaldiTable is a file of "KEY VALUE" lines.
type kaldiTable map[string]string

// splitKaldiLine parts a line at its first white space, which may be any that Unicode has.
func splitKaldiLine(line string) (key, value string) {
	line = strings.TrimSpace(line)
	if gap := strings.IndexFunc(line, unicode.IsSpace); gap >= 0 {
		return line[:gap], strings.TrimSpace(line[gap:])
	}
	return line, ""
}

// kaldiTable reads a whole file. Check, if given, may refuse a value.
func (s *scan) kaldiTable(path string, check func(value string) error) (kaldiTable, error) {
	table := kaldiTable{}
	return table, s.lines(path, func(number int, line string) (err error) {
		key, value := splitKaldiLine(line)
		if earlier, repeated := table[key]; repeated && earlier != value {
			err = fmt.Errorf("%q is already listed, as %.80q: keep one line", key, earlier)
		} else if check != nil {
			err = check(value)
		}
		if err != nil {
			return fmt.Errorf("%s:%d: %w", path, number, err)
		}
		table[key] = value
		return nil
	})
}
