package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/speechfeed/speechfeed/internal/catalog"
	"github.com/speechfeed/speechfeed/internal/storage"
)

const (
	libriSpeechFolder = "LibriSpeech"
	speakersAtOnce    = 16
)

func init() {
	register("librispeech", format{
		defaults:   func() reader { return &libriSpeech{Transcripts: true} },
		recognises: func(g glimpse) bool { return holdsFolder(g.members, libriSpeechFolder) },
	})
}

// libriSpeech is a folder that holds `LibriSpeech/SUBSET/SPEAKER/CHAPTER/KEY.flac`. Subsets come in the order listed, and inside
// each the keys are sorted as text.
type libriSpeech struct {
	// Subsets lists the folders to read. The default is all, by name.
	Subsets []string `yaml:"subsets"`
	// Rate, if set, makes audio at any other rate an error.
	Rate uint32 `yaml:"rate"`
	// Transcripts reads the texts too.
	Transcripts bool `yaml:"transcripts"`
}

type libriChapter struct {
	folder, speaker string
	// transcripts is the path of its *.trans.txt, or empty.
	transcripts string
}

type libriUtterance struct {
	key, file string
	chapter   *libriChapter
}

func (l *libriSpeech) read(s *scan) error {
	top := storage.Resolve(s.path, libriSpeechFolder)
	present, err := s.subfolders(top)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: data must be the folder that holds %s/", err, libriSpeechFolder)
	}
	if err != nil {
		return err
	}
	subsets := l.Subsets
	if subsets == nil {
		subsets = present
	}
	for _, subset := range subsets {
		if !slices.Contains(present, subset) {
			return fmt.Errorf("%s lacks the subset %q: unpack it there, or set subsets to some of %v", top, subset, present)
		}
	}
	for _, subset := range subsets {
		if err := l.readSubset(s, storage.Resolve(top, subset)); err != nil {
			return err
		}
	}
	return nil
}

func (l *libriSpeech) readSubset(s *scan, folder string) error {
	utterances, err := listLibriSubset(s, folder)
	if err == nil && len(utterances) == 0 {
		s.note("%s holds no SPEAKER/CHAPTER/*.flac", folder)
	}
	for err == nil && len(utterances) > 0 {
		count := 1
		for count < len(utterances) && utterances[count].chapter == utterances[0].chapter {
			count++
		}
		run := utterances[:count]
		utterances = utterances[count:]
		err = s.apart(func(t *task) error { return l.emitChapter(t, run) })
	}
	return err
}

func listLibriSubset(s *scan, folder string) ([]libriUtterance, error) {
	speakers, err := s.subfolders(folder)
	if err != nil {
		return nil, err
	}
	bySpeaker := make([][]libriUtterance, len(speakers))
	var listing errgroup.Group
	listing.SetLimit(speakersAtOnce)
	for i, speaker := range speakers {
		listing.Go(func() (err error) {
			bySpeaker[i], err = listLibriSpeaker(s, storage.Resolve(folder, speaker))
			return err
		})
	}
	err = listing.Wait()
	utterances := slices.Concat(bySpeaker...)
	slices.SortStableFunc(utterances, func(a, b libriUtterance) int { return cmp.Compare(a.key, b.key) })
	return utterances, err
}

func listLibriSpeaker(s *scan, folder string) (utterances []libriUtterance, err error) {
	chapters, err := s.subfolders(folder)
	if err != nil {
		return nil, err
	}
	for _, name := range chapters {
		chapter := &libriChapter{folder: storage.Resolve(folder, name), speaker: path.Base(folder)}
		members, err := s.list(chapter.folder)
		if err != nil {
			return nil, err
		}
		for _, member := range members {
			switch extension := path.Ext(member.Name); {
			case member.Folder || strings.HasPrefix(member.Name, "."):
			case strings.EqualFold(extension, ".flac"):
				utterances = append(utterances, libriUtterance{strings.TrimSuffix(member.Name, extension), member.Name, chapter})
			case strings.EqualFold(member.Name, chapter.speaker+"-"+name+".trans.txt"):
				chapter.transcripts = storage.Resolve(chapter.folder, member.Name)
			}
		}
	}
	return utterances, nil
}

func (l *libriSpeech) emitChapter(t *task, utterances []libriUtterance) error {
	chapter, texts := utterances[0].chapter, map[string]string{}
	if l.Transcripts && chapter.transcripts != "" {
		err := t.scan.lines(chapter.transcripts, func(_ int, line string) error {
			key, text, _ := strings.Cut(strings.TrimSpace(line), " ")
			texts[key] = text
			return nil
		})
		if err != nil {
			return err
		}
	}
	for _, u := range utterances {
		t.emit(0, u.key, func(row *catalog.Row) error {
			source, err := t.audioAtRate(storage.Resolve(chapter.folder, u.file), l.Rate)
			row.SetSource(audioColumn, catalog.Audio, source)
			row.SetText(speakerColumn, chapter.speaker)
			if text, listed := texts[u.key]; listed {
				row.SetText(textColumn, text)
			}
			return err
		})
	}
	return nil
}
