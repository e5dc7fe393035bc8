package manifest

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/storage"
)

// A reader knows one format. It is made for one file or folder.
type reader interface {
	// read lists the utterances of s.path, in order.
	read(s *scan) error
}

// A formatSupport says how to recognise and read one of the formats that package format lists.
type formatSupport struct {
	// newReader takes what [format.Options] returns.
	newReader func(options any) reader
	// named, if set, claims a binary file by its path.
	named func(path string) bool
	// recognises, if set, says whether a text file or a folder is of this format. It must claim nothing that another
	// format does. The general formats have none, as [scan.generalFormat] gives them whatever is left.
	recognises func(head fileHead) bool
}

// formats has every format by the name that jobs give it. It never changes.
var formats = map[string]formatSupport{
	arrowFormat:       arrowSupport,
	audioFolderFormat: audioFolderSupport,
	"fairseq":         fairseqSupport,
	folderFormat:      folderSupport,
	jsonlFormat:       jsonlSupport,
	"kaldi":           kaldiSupport,
	"lhotse":          lhotseSupport,
	"librispeech":     libriSpeechSupport,
	ljFormat:          ljSpeechSupport,
	"nemo":            nemoSupport,
	"paddlespeech":    paddleSpeechSupport,
	parquetFormat:     parquetSupport,
	"shards":          shardsSupport,
	"shar":            sharSupport,
	speechBrainFormat: speechBrainSupport,
	tableFormat:       tableSupport,
	"valle-x":         valleXSupport,
	"vits":            vitsSupport,
	"webdataset":      webDatasetSupport,
	wenetFormat:       wenetSupport,
}

// headLines is how far down a table's header may stand, blank lines aside.
const headLines = 20

// A fileHead is what a format is recognised by.
type fileHead struct {
	// firstLine is a file's first line that is not blank, trimmed. Only a folder has none.
	firstLine string
	// lines has the first of a file's lines that are not blank.
	lines []numberedLine
	// members lists a folder.
	members []storage.Entry
}

func (head fileHead) hasKey(key string) bool {
	_, present := recordOf(head.firstLine)[key]
	return present
}

func (s *scan) readHead() (head fileHead, err error) {
	info, err := s.indexer.Stat(s.ctx, s.path)
	switch {
	case err != nil:
	case info.Folder:
		head.members, err = s.list(s.path)
	case isAudioName(s.path):
		err = fmt.Errorf("%s is audio, and has no fields: remove the options beside its path", s.path)
	default:
		head.lines, err = s.firstLines(s.path)
		if err == nil {
			head.firstLine = strings.TrimSpace(head.lines[0].text)
		}
	}
	return head, err
}

// explainBinary returns a better error than err if s.path is of a kind that users take for a manifest, and that is not read.
func (s *scan) explainBinary(err error) error {
	const zipMagic, oldOfficeMagic, zstdMagic = "PK\x03\x04", "\xd0\xcf\x11\xe0", "\x28\xb5\x2f\xfd"
	switch start := s.firstBytes(s.path); {
	case strings.HasPrefix(start, zstdMagic):
		return fmt.Errorf("%s is compressed with zstd, which is not read: unpack it, or compress it with gzip, bzip2 or xz", s.path)
	case strings.HasPrefix(start, zipMagic), strings.HasPrefix(start, oldOfficeMagic):
		return fmt.Errorf("%s is a workbook, such as Excel's, or a zip archive, and neither is read: save the sheet as CSV in UTF-8, or unpack the archive", s.path)
	}
	return err
}

func formatsThat(match func(formatSupport) bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(formats)), func(name string) bool { return !match(formats[name]) })
}

// formatOf names the format of s.path, which data stands for.
func (s *scan) formatOf(data job.Data) (string, error) {
	if names := formatsThat(func(f formatSupport) bool { return f.named != nil && f.named(s.path) }); len(names) > 0 {
		if s.isParquetNamedTar(s.path) {
			return parquetFormat, nil
		}
		return names[0], nil
	}
	head, err := s.readHead()
	if err != nil {
		// SpeechBrain's JSON may be one line that is over the limit.
		if opensEntries.MatchString(s.firstBytes(s.path)) {
			return speechBrainFormat, nil
		}
		return "", s.explainBinary(err)
	}
	switch names := formatsThat(func(f formatSupport) bool { return f.recognises != nil && f.recognises(head) }); {
	case len(names) == 1 && s.isParquetNamedTar(s.resolve(head.firstLine)):
		return parquetFormat, nil
	case len(names) == 1:
		return names[0], nil
	case len(names) > 1:
		return "", fmt.Errorf("%s could be of any of the formats %v: write data: {path: ..., format: ...}", s.path, names)
	}
	return s.generalFormat(head, data.AudioField())
}

// generalFormat names the format of a file or folder that no toolkit's format claims.
func (s *scan) generalFormat(head fileHead, audio string) (string, error) {
	if head.firstLine == "" && s.isAudioFolder(head.members) {
		return audioFolderFormat, nil
	}
	if head.firstLine == "" {
		return folderFormat, nil
	}
	if head.firstLine[0] == '{' {
		var start strings.Builder
		for _, line := range head.lines[:min(len(head.lines), 3)] {
			start.WriteString(line.text + "\n")
		}
		if isSpeechBrainJSON(start.String()) {
			return speechBrainFormat, nil
		}
		return jsonlFormat, nil
	}
	_, hasHeader := findHeader(head.lines, s.columnInHeader(audio))
	switch {
	case head.firstLine[0] == '[' && !hasHeader, strings.HasPrefix(head.firstLine, "[{"), head.firstLine == "[":
		return "", fmt.Errorf("%s is one JSON list, but a manifest has an object on each line: save it as JSON lines (.jsonl)", s.path)
	case hasHeader, audio != "":
		return tableFormat, nil
	case strings.HasSuffix(s.path, "/"+kaldiAudio), strings.HasSuffix(s.path, "/"+kaldiFeatures):
		return "", fmt.Errorf("%s is one file of a Kaldi data folder: name the folder", s.path)
	case strings.HasSuffix(s.path, "/"+ljTable) && strings.Contains(head.firstLine, "|"):
		return ljFormat, nil
	}
	return "", s.explainBinary(fmt.Errorf("%s: cannot tell its format from its first line, %.80q: if it is a table, name its audio column with "+
		"data: {path: ..., columns: {audio: NAME}}; otherwise write data: {path: ..., format: ...} with one of %v",
		s.path, head.firstLine, slices.Sorted(maps.Keys(formats))))
}
