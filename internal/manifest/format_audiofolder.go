package manifest

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/speechfeed/speechfeed/internal/job/format"
	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

const (
	audioFolderFormat = "audiofolder"
	// audioFolderField holds a row's path. A row with several audios has fields that end so.
	audioFolderField = "file_name"
)

var audioFolderSupport = formatSupport{newReader: func(options any) reader { return &audioFolder{AudioFolder: options.(*format.AudioFolder)} }}

// audioFolder reads [format.AudioFolder].
type audioFolder struct {
	*format.AudioFolder
}

func metadataAmong(members []storage.Entry) []string {
	var names []string
	for _, name := range [...]string{"metadata.csv", "metadata.jsonl"} {
		if holdsFile(members, name) {
			names = append(names, name)
		}
	}
	return names
}

// isAudioFolder reports whether s.path, or the folder of one of its splits, has metadata that lists files as Hugging Face does.
func (s *scan) isAudioFolder(members []storage.Entry) bool {
	listsFiles := func(folder string, members []storage.Entry) bool {
		return slices.ContainsFunc(metadataAmong(members), func(name string) bool {
			lines, err := s.firstLines(pathname.Resolve(folder, name))
			return err == nil && strings.Contains(lines[0].text, audioFolderField)
		})
	}
	splits, _ := s.splitFolders() // Whoever reads the folder says why it cannot be listed.
	return listsFiles(s.path, members) || slices.ContainsFunc(splits, func(split string) bool {
		inner, _ := s.list(pathname.Resolve(s.path, split))
		return listsFiles(pathname.Resolve(s.path, split), inner)
	})
}

func (r *audioFolder) read(s *scan) error {
	members, err := s.list(s.path)
	if err != nil {
		return err
	}
	folders, err := s.splitFolders()
	if err != nil {
		return err
	}
	var splits []string
	for _, folder := range folders {
		splits = append(splits, path.Base(folder))
	}
	switch names := metadataAmong(members); {
	case len(names) > 1:
		return fmt.Errorf("%s holds both %s and %s: remove one, or name it in place of the folder", s.path, names[0], names[1])
	case r.Split == "" && len(splits) > 1, r.Split != "" && !slices.Contains(splits, r.Split):
		return errChooseSplit(s.path, r.Split, splits)
	case names != nil:
		return r.readMetadata(s, pathname.Resolve(s.path, names[0]))
	case len(folders) == 1:
		return s.within(pathname.Resolve(s.path, folders[0]), r.read)
	default:
		return fmt.Errorf("%s holds neither metadata.csv nor metadata.jsonl: to read all its audio, write format: %s", s.path, folderFormat)
	}
}

func (r *audioFolder) readMetadata(s *scan, metadata string) error {
	lines, err := s.firstLines(metadata)
	if err != nil {
		return err
	}
	options, isTable := r.ListOptions, extensionOf(metadata) == ".csv"
	options.AudioRoot = cmp.Or(options.AudioRoot, s.path)
	_, isNamed := recordOf(lines[0].text)[audioFolderField]
	if isNamed || isTable && slices.Contains(looseCells(lines[0].text, separatorOf(lines[0].text)), audioFolderField) {
		options.Columns.Audio = cmp.Or(options.Columns.Audio, audioFolderField)
	}
	s.listedIn(metadata)
	return s.within(metadata, func(list *scan) error {
		list.onlyUnder = r.Split
		if isTable {
			return (&table{&format.Table{ListOptions: options}}).read(list)
		}
		return (&jsonl{&format.JSONL{ListOptions: options}}).read(list)
	})
}
