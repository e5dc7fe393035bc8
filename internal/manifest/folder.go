package manifest

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/speechfeed/speechfeed/internal/catalog"
	"github.com/speechfeed/speechfeed/internal/storage"
)

const (
	folderFormat   = "folder"
	maxFolderDepth = 32
)

// audioExtensions says which files are meant as audio; their content decides how they are decoded.
var audioExtensions = []string{".wav", ".flac", ".mp3", ".m4a", ".aac", ".ogg", ".opus", ".webm", ".wma", ".sph"}

// sidecarExtensions are those of the files that usually lie beside audio, and need no warning.
var sidecarExtensions = []string{"", ".txt", ".json", ".jsonl", ".list", ".csv", ".tsv", ".lab", ".md", ".yaml", ".yml"}

func isAudioName(name string) bool {
	return slices.Contains(audioExtensions, strings.ToLower(path.Ext(name)))
}

func init() {
	register(folderFormat, format{defaults: func() reader { return new(folder) }})
}

// folder is every audio file under a folder. A key is the file's path from there, without its extension.
type folder struct{}

func (folder) read(s *scan) error {
	found := false
	err := s.walk(s.path, "", func(name string) error {
		if !isAudioName(name) {
			if extension := strings.ToLower(path.Ext(name)); !slices.Contains(sidecarExtensions, extension) {
				s.note("%s: passed over the files that end in %s: if they are audio, list them in a manifest", s.path, extension)
			}
			return nil
		}
		found = true
		return s.soon(func(t *task) error {
			t.emit(0, strings.TrimSuffix(name, path.Ext(name)), func(row *catalog.Row) error {
				source, err := t.audio(storage.Resolve(s.path, name))
				row.SetSource(audioColumn, catalog.Audio, source)
				return err
			})
			return nil
		})
	})
	if err == nil && !found {
		return fmt.Errorf("%s holds no file that ends in %s", s.path, strings.Join(audioExtensions, ", "))
	}
	return err
}

// walk visits the files under top/below by their paths from top, in order of name. It passes over hidden ones.
func (s *scan) walk(top, below string, visit func(name string) error) error {
	if strings.Count(below, "/") >= maxFolderDepth {
		return fmt.Errorf("%s: folders nest more than %d deep at %s: remove the link that loops", top, maxFolderDepth, below)
	}
	members, err := s.list(storage.Resolve(top, below))
	if err != nil {
		return err
	}
	for _, member := range members {
		switch name := path.Join(below, member.Name); {
		case strings.HasPrefix(member.Name, "."):
		case member.Folder:
			err = s.walk(top, name, visit)
		default:
			err = visit(name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
