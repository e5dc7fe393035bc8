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

	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/index/probe"
	"github.com/speechfeed/speechfeed/internal/job/format"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

const (
	libriSpeechFolder = "LibriSpeech"
	speakersAtOnce    = 16
)

var libriSpeechSupport = formatSupport{
	newReader:  func(options any) reader { return &libriSpeech{LibriSpeech: options.(*format.LibriSpeech)} },
	recognises: func(head fileHead) bool { return holdsFolder(head.members, libriSpeechFolder) },
}

// libriSpeech reads [format.LibriSpeech].
type libriSpeech struct {
	*format.LibriSpeech
}

type libriChapter struct {
	folder, speaker string
	texts           kaldiTable
}

type libriUtterance struct {
	// file is empty where only the transcripts know the key.
	key, file string
	chapter   *libriChapter
}

func (l *libriSpeech) read(s *scan) error {
	top := pathname.Resolve(s.path, libriSpeechFolder)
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
		if err := l.readSubset(s, pathname.Resolve(top, subset)); err != nil {
			return err
		}
	}
	return nil
}

func (l *libriSpeech) readSubset(s *scan, folder string) error {
	utterances, err := l.listSubset(s, folder)
	if err != nil {
		return err
	}
	if len(utterances) == 0 {
		s.note("%s holds no SPEAKER/CHAPTER/*.flac", folder)
	}
	for _, u := range utterances {
		err := s.enqueue(func(t *task) error {
			t.emit(0, u.key, func(row *catalog.Row) error { return l.fill(t, row, u) })
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *libriSpeech) listSubset(s *scan, folder string) ([]libriUtterance, error) {
	speakers, err := s.subfolders(folder)
	if err != nil {
		return nil, err
	}
	bySpeaker := make([][]libriUtterance, len(speakers))
	var listing errgroup.Group
	listing.SetLimit(speakersAtOnce)
	for i, speaker := range speakers {
		listing.Go(func() (err error) {
			bySpeaker[i], err = l.listSpeaker(s, pathname.Resolve(folder, speaker))
			return err
		})
	}
	err = listing.Wait()
	utterances := slices.Concat(bySpeaker...)
	slices.SortStableFunc(utterances, func(a, b libriUtterance) int { return cmp.Compare(a.key, b.key) })
	return utterances, err
}

func (l *libriSpeech) listSpeaker(s *scan, folder string) (utterances []libriUtterance, err error) {
	chapters, err := s.subfolders(folder)
	if err != nil {
		return nil, err
	}
	for _, name := range chapters {
		more, err := l.listChapter(s, &libriChapter{folder: pathname.Resolve(folder, name), speaker: path.Base(folder)}, name)
		if err != nil {
			return nil, err
		}
		utterances = append(utterances, more...)
	}
	return utterances, nil
}

func (l *libriSpeech) listChapter(s *scan, chapter *libriChapter, name string) (utterances []libriUtterance, err error) {
	members, err := s.list(chapter.folder)
	if err != nil {
		return nil, err
	}
	recorded := map[string]bool{}
	for _, member := range members {
		switch extension := path.Ext(member.Name); {
		case member.Folder || strings.HasPrefix(member.Name, "."):
		case strings.EqualFold(extension, ".flac"):
			key := strings.TrimSuffix(member.Name, extension)
			recorded[key] = true
			utterances = append(utterances, libriUtterance{key, member.Name, chapter})
		case l.Transcripts && strings.EqualFold(member.Name, chapter.speaker+"-"+name+".trans.txt"):
			if chapter.texts, err = s.kaldiTable(pathname.Resolve(chapter.folder, member.Name), nil); err != nil {
				return nil, err
			}
		}
	}
	for key := range chapter.texts {
		if !recorded[key] {
			utterances = append(utterances, libriUtterance{key: key, chapter: chapter})
		}
	}
	return utterances, nil
}

func (l *libriSpeech) fill(t *task, row *catalog.Row, u libriUtterance) error {
	if u.file == "" {
		return probe.Unreadable(u.chapter.folder, fmt.Errorf("its transcripts list %s, but it has no %[1]s.flac: unpack the corpus again, or remove that line", u.key))
	}
	source, err := t.audioAtRate(pathname.Resolve(u.chapter.folder, u.file), l.Rate)
	row.SetSource(audioColumn, catalog.Audio, source)
	row.SetText(speakerColumn, u.chapter.speaker)
	if text, present := u.chapter.texts[u.key]; present {
		row.SetText(textColumn, text)
	}
	return err
}
