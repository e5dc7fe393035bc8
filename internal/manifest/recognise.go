package manifest

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/speechfeed/speechfeed/internal/storage"
)

// A glimpse is what a format is recognised by.
type glimpse struct {
	// firstLine is a file's first line that is not blank, trimmed. Only a folder has none.
	firstLine string
	// members lists a folder.
	members []storage.Entry
}

// recordOf returns the fields of a JSON object, and none for any other text.
func recordOf(text string) (fields record) {
	_ = json.Unmarshal([]byte(text), &fields)
	return fields
}

func (g glimpse) hasKey(key string) bool {
	_, present := recordOf(g.firstLine)[key]
	return present
}

func (s *scan) glimpse() (g glimpse, err error) {
	info, err := s.store.Stat(s.ctx, s.path)
	switch {
	case err != nil:
	case info.Folder:
		g.members, err = s.list(s.path)
	case isAudioName(s.path):
		err = fmt.Errorf("%s is audio, and data names lists of it: name its folder, or a manifest", s.path)
	default:
		g.firstLine, err = s.firstLine(s.path)
	}
	return g, err
}

func formatsThat(match func(format) bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(formats)), func(name string) bool { return !match(formats[name]) })
}

// recognise names the format of s.path. A folder that no format claims is one
// of audio, and JSON lines that none claims are the native list.
func (s *scan) recognise() (string, error) {
	if names := formatsThat(func(f format) bool { return f.named != nil && f.named(s.path) }); len(names) > 0 {
		return names[0], nil
	}
	g, err := s.glimpse()
	if err != nil {
		return "", err
	}
	switch names := formatsThat(func(f format) bool { return f.recognises != nil && f.recognises(g) }); {
	case len(names) == 1:
		return names[0], nil
	case len(names) > 1:
		return "", fmt.Errorf("%s could be of any of the formats %v: write data: {path: ..., format: ...}", s.path, names)
	case g.firstLine == "":
		return folderFormat, nil
	case g.firstLine[0] == '{':
		return "jsonl", nil
	case g.firstLine[0] == '[':
		return "", fmt.Errorf("%s is one JSON list, but a manifest has an object on each line: save it as JSON lines (.jsonl)", s.path)
	default:
		return "", fmt.Errorf("%s: cannot tell its format from its first line, %.80q: write data: {path: ..., format: ...} with one of %v",
			s.path, g.firstLine, slices.Sorted(maps.Keys(formats)))
	}
}
