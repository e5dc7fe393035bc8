package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"sync"

	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/index/probe"
	"github.com/speechfeed/speechfeed/internal/job/format"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

const (
	ljFormat = "ljspeech"
	ljTable  = "metadata.csv"
	ljTexts  = "metadata.txt"

	ljWavColumn = "wav"

	pickleConversion = `python -c "import pickle;[print(r[0],r[1],sep='\t') for r in pickle.load(open('metadata.pkl','rb'))]" > metadata.txt`
)

var ljSpeechSupport = formatSupport{
	newReader:  func(options any) reader { return &ljSpeech{LJSpeech: options.(*format.LJSpeech)} },
	recognises: func(head fileHead) bool { return holdsFile(head.members, ljTable) && holdsFolder(head.members, "wavs") },
}

// ljSpeech reads [format.LJSpeech].
type ljSpeech struct {
	*format.LJSpeech

	otherBins sync.Once
}

// An ljLine is an utterance's line in metadata.csv or metadata.txt.
type ljLine struct {
	number             int
	name, text, phones string
}

func (l *ljSpeech) read(s *scan) error {
	if path.Base(s.path) == ljTable {
		return s.within(s.beside("."), l.read)
	}
	members, err := s.list(s.path)
	if err != nil {
		return err
	}
	raw, prepared := holdsFolder(members, "wavs"), holdsFolder(members, "mel")
	switch lacksTexts := !holdsFile(members, ljTexts); {
	case !raw && !prepared:
		return fmt.Errorf("%s holds neither wavs/ nor mel/: data must be LJSpeech's folder, raw or prepared", s.path)
	case lacksTexts && l.With == phonesColumn:
		return fmt.Errorf("%s lacks %s, which gives the phones: copy it from the output of Parakeet's transformer_tts/preprocess.py", s.path, ljTexts)
	case lacksTexts && !raw && l.With == textColumn && holdsFile(members, "metadata.pkl"):
		return fmt.Errorf("%s has only metadata.pkl, which is never opened, as a pickle can run any code. If you trust it, convert it in that folder:\n  %s",
			s.path, pickleConversion)
	case raw:
		if prepared {
			s.note("%s holds both wavs/ and mel/: it is read as a raw folder", s.path)
		}
		return l.readRaw(s)
	case l.With == ljWavColumn:
		return l.emitSplit(s, ljTable, parseLJLengths, l.fillPrepared)
	default:
		return l.emitSplit(s, ljTexts, l.parseTexts, l.fillPrepared)
	}
}

func (l *ljSpeech) readRaw(s *scan) error {
	metadata := pathname.Resolve(s.path, ljTable)
	first, err := s.firstLines(metadata)
	if err != nil {
		return err
	}
	if header, found := findHeader(first[:1], ""); found && countRoles(header.names, "") > 1 {
		if l.With != textColumn || l.Split != "all" || l.Rate != 0 {
			return fmt.Errorf("%s starts with a header, which LJSpeech's has not: remove that line", metadata)
		}
		s.listedIn(metadata)
		return s.within(metadata, (&table{new(format.Table)}).read)
	}
	phones := map[string]string{}
	if l.With == phonesColumn {
		lines, err := readLJLines(s, pathname.Resolve(s.path, ljTexts), l.parseTexts)
		if err != nil {
			return err
		}
		for _, line := range lines {
			phones[line.name] = line.phones
		}
	}
	return l.emitSplit(s, ljTable, parseLJRaw, func(t *task, line ljLine, row *catalog.Row) error {
		if l.With == phonesColumn {
			found, listed := phones[line.name]
			if !listed {
				return fmt.Errorf("%s has no line for it: add its phones there", ljTexts)
			}
			row.SetText(phonesColumn, found)
		}
		stem := pathname.Resolve(s.path, "wavs/"+line.name)
		source, err := t.audioAtRate(stem+".wav", l.Rate)
		if errors.Is(err, fs.ErrNotExist) {
			if upper, upperErr := t.audioAtRate(stem+".WAV", l.Rate); !errors.Is(upperErr, fs.ErrNotExist) {
				source, err = upper, upperErr
			}
		}
		row.SetSource(audioColumn, catalog.Audio, source)
		row.SetText(textColumn, line.text)
		return err
	})
}

// emitSplit fills a row from each of the split's lines in the named file.
func (l *ljSpeech) emitSplit(s *scan, name string, parse func(string) (ljLine, error), fill func(*task, ljLine, *catalog.Row) error) error {
	path := pathname.Resolve(s.path, name)
	lines, err := readLJLines(s, path, parse)
	if err != nil {
		return err
	}
	s.listedIn(path)
	count := len(lines)
	switch {
	case int(l.ValidSize) > count:
		return fmt.Errorf("valid_size is %d, but %s lists only %d utterances: lower it", l.ValidSize, path, count)
	case l.Split == "valid":
		lines = lines[:l.ValidSize]
	case l.Split == "train":
		lines = lines[l.ValidSize:]
	}
	if len(lines) == 0 && count > 0 {
		return fmt.Errorf("valid_size is %d, which leaves none of the %d utterances of %s for %s", l.ValidSize, count, path, l.Split)
	}
	for _, line := range lines {
		err := s.enqueue(func(t *task) error {
			t.emit(line.number, line.name, func(row *catalog.Row) error { return fill(t, line, row) })
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func readLJLines(s *scan, path string, parse func(string) (ljLine, error)) (lines []ljLine, err error) {
	err = s.lines(path, func(number int, text string) error {
		line, err := parse(text)
		if err != nil {
			return fmt.Errorf("%s:%d: %w", path, number, err)
		}
		line.number = number
		lines = append(lines, line)
		return nil
	})
	return lines, err
}

func parseLJRaw(line string) (ljLine, error) {
	columns := trimmed(strings.Split(line, "|"))
	if len(columns) != 2 && len(columns) != 3 {
		return ljLine{}, fmt.Errorf("the line has %d columns, but must be NAME|text or NAME|original text|normalised text", len(columns))
	}
	name := columns[0]
	// Corpora in LJSpeech's layout often give the file in place of its name.
	if strings.EqualFold(path.Ext(name), ".wav") {
		name = strings.TrimPrefix(name[:len(name)-len(".wav")], "wavs/")
	}
	return ljLine{name: name, text: cmp.Or(columns[len(columns)-1], columns[1])}, nil
}

// parseLJLengths takes only the name: the arrays' own headers give the lengths.
func parseLJLengths(line string) (ljLine, error) {
	columns := strings.Split(strings.TrimSpace(line), "\t")
	if len(columns) != 3 {
		return ljLine{}, errors.New("in a prepared folder a line must be NAME, frames and samples, separated by tabs")
	}
	return ljLine{name: columns[0]}, nil
}

// parseTexts trims nothing, as a space is a phone.
func (l *ljSpeech) parseTexts(line string) (ljLine, error) {
	switch columns := strings.Split(line, "\t"); {
	case len(columns) == 3:
		return ljLine{name: columns[0], text: columns[1], phones: columns[2]}, nil
	case l.With == phonesColumn:
		return ljLine{}, errors.New("the line must be NAME, text and the phones joined by |, separated by tabs")
	case len(columns) == 2:
		return ljLine{name: columns[0], text: columns[1]}, nil
	default:
		return ljLine{}, errors.New("the line must be NAME and text, separated by a tab")
	}
}

func (l *ljSpeech) fillPrepared(t *task, line ljLine, row *catalog.Row) error {
	mel, err := t.scan.arrays.npy(pathname.Resolve(t.scan.path, "mel/"+line.name+".npy"))
	if err != nil {
		return err
	}
	mel = transposed(mel) // It is stored with the time last.
	if l.Bins != 0 && mel.Width != l.Bins {
		l.otherBins.Do(func() {
			t.scan.note("%s holds mels of %d bands, not the %d of the config: they are delivered as they are", t.scan.path, mel.Width, l.Bins)
		})
	}
	row.SetSource(featuresColumn, catalog.Frames, mel)
	if l.With != ljWavColumn {
		row.SetText(textColumn, line.text)
		if l.With == phonesColumn {
			row.SetText(phonesColumn, line.phones)
		}
		return nil
	}
	wav, err := t.scan.arrays.npy(pathname.Resolve(t.scan.path, "wav/"+line.name+".npy"))
	switch {
	case err != nil:
		return err
	case wav.Width != 1:
		return probe.Unreadable(wav.Path, fmt.Errorf("its shape is [%d, %d]: save the samples with one dimension", wav.Length, wav.Width))
	case l.Hop != 0 && uint64(wav.Length) != uint64(mel.Length)*uint64(l.Hop):
		return fmt.Errorf("%s has %d samples, but its mel has %d frames and hop_length is %d: set the hop_length that the folder was prepared with",
			wav.Path, wav.Length, mel.Length, l.Hop)
	}
	wav.Rate = l.Rate
	row.SetSource(ljWavColumn, catalog.Audio, wav)
	return nil
}
