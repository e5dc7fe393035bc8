package manifest

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/speechfeed/speechfeed/internal/audio"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

const (
	folderFormat   = "folder"
	maxFolderDepth = 32
	// classField holds the name of the folder that a file lies in, as in an AudioFolder without metadata.
	classField = "label"
)

// commonAudio has the extensions whose file stands for a namesake of any other kind, as a.wav does for the a.mp4 that it was taken from.
var commonAudio = []string{".wav", ".flac", ".mp3", ".m4a", ".aac", ".ogg", ".opus", ".webm", ".wma", ".sph"}

// sidecarExtensions are those of the files that usually lie beside audio, and need no warning.
var sidecarExtensions = []string{".txt", ".json", ".jsonl", ".list", ".csv", ".tsv", ".lab", ".md", ".yaml", ".yml"}

// aboutFiles are the stems of the files that describe a corpus, and are no part of it.
var aboutFiles = []string{"README", "LICENSE"}

// isAudioName reports whether a file is meant as audio. Its content decides how it is decoded.
func isAudioName(name string) bool { return slices.Contains(audio.Extensions, extensionOf(name)) }

func isCommonAudio(name string) bool { return slices.Contains(commonAudio, extensionOf(name)) }

func extensionOf(name string) string { return strings.ToLower(path.Ext(name)) }

func stemOf(name string) string { return strings.TrimSuffix(name, path.Ext(name)) }

var folderSupport = formatSupport{newReader: func(any) reader { return folder{} }}

// folder reads [format.Folder].
type folder struct{}

func (folder) read(s *scan) error {
	found, err := s.readFolder("")
	if err == nil && found == 0 {
		return fmt.Errorf("%s holds no audio file, such as one that ends in %s: if it holds tars or manifests, name them, as in FOLDER/*.tar",
			s.path, strings.Join(commonAudio, ", "))
	}
	return err
}

// readFolder emits and counts the audio files under s.path/below, in order of name. It passes over hidden ones.
func (s *scan) readFolder(below string) (found int, err error) {
	if strings.Count(below, "/") >= maxFolderDepth {
		return 0, fmt.Errorf("%s: folders nest more than %d deep at %s: remove the link that loops", s.path, maxFolderDepth, below)
	}
	members, err := s.list(pathname.Resolve(s.path, below))
	if err != nil {
		return 0, err
	}
	common := map[string]string{}
	for _, member := range members {
		if !member.Folder && isCommonAudio(member.Name) {
			common[stemOf(member.Name)] = member.Name
		}
	}
	for _, member := range members {
		more := 0
		switch name := path.Join(below, member.Name); {
		case strings.HasPrefix(member.Name, "."):
		case member.Folder:
			more, err = s.readFolder(name)
		case s.takesFile(member.Name, common[stemOf(member.Name)]):
			more, err = 1, s.queueFile(pathname.Resolve(s.path, name), stemOf(name))
		}
		if err != nil {
			return 0, err
		}
		found += more
	}
	return found, nil
}

// takesFile reports whether a file is an utterance, and notes what the user may not expect.
// namesake is the common audio file of the same stem, which may be the file itself, or is empty.
func (s *scan) takesFile(name, namesake string) bool {
	const advice = "if they are audio, list them in a manifest"
	switch extension := extensionOf(name); {
	case name == namesake, namesake == "" && isAudioName(name):
		return true
	case isCommonAudio(name):
		s.note("%s: files that end in %s have namesakes that end in %s, so their keys repeat: if they are copies, remove one kind", s.path, extension, extensionOf(namesake))
		return true
	case isAudioName(name):
		s.note("%s: passed over the files that end in %s and have a namesake that ends in %s: if they hold other speech, rename them", s.path, extension, extensionOf(namesake))
	case extension == "" && !slices.Contains(aboutFiles, name):
		s.note("%s: passed over the files that have no extension: %s", s.path, advice)
	case extension != "" && !slices.Contains(sidecarExtensions, extension):
		s.note("%s: passed over the files that end in %s: %s", s.path, extension, advice)
	}
	return false
}

// isAudioFile reports whether a path that data stands for is one utterance, and no list of them. A folder may have
// such a name too, as corpus.flac has. On a server that costs a request to tell, which only a lone path is worth.
func (s *scan) isAudioFile(data job.Data, path string, alone bool) bool {
	takesFolders := data.Format == "" || data.Format == folderFormat || data.Format == wenetFormat
	if !takesFolders || len(data.Options) > 0 || !isAudioName(withoutQuery(path)) {
		return false
	}
	if pathname.IsURL(path) && !alone {
		return true
	}
	info, _ := s.indexer.Stat(s.ctx, path) // A file that is missing becomes an unreadable row.
	return !info.Folder
}

// queueFile adds an utterance that is a whole audio file, and has no text.
func (s *scan) queueFile(path, key string) error {
	return s.enqueue(func(t *task) error {
		t.emit(0, key, func(row *catalog.Row) error {
			clear(t.spareFields)
			t.spareFields[classField] = filepath.Base(filepath.Dir(withoutQuery(path)))
			t.offer.fields = t.spareFields
			return t.setAudio(row, path, part{seconds: untilFileEnd})
		})
		return nil
	})
}
