package manifest

import (
	"bufio"
	"cmp"
	"compress/bzip2"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/ulikunitz/xz"

	"github.com/speechfeed/speechfeed/internal/base/textfile"
	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

const maxLineBytes = textfile.MaxLineBytes

// A progressReader keeps a scan's share of its manifest up to date as the manifest is read.
type progressReader struct {
	io.Reader
	share      *float64
	done, size int64
}

func (m *progressReader) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	m.done += int64(n)
	*m.share = min(1, float64(m.done)/float64(max(1, m.size)))
	return n, err
}

// A truncationReader words the error of a compressed file that ends too soon.
type truncationReader struct{ io.Reader }

func (r truncationReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the compressed file is cut short here: copy it again")
	}
	return n, err
}

type readCloser struct {
	io.Reader
	io.Closer
}

// unpacked opens a file for reading from start to end, unpacked if it is compressed.
func (s *scan) unpacked(path string) (io.ReadCloser, error) {
	file, err := s.open(path)
	if err != nil {
		return nil, err
	}
	start, compressed := stream(file)
	content, err := start()
	if err != nil {
		file.Close()
		return nil, fmt.Errorf("cannot unpack %s: %w", path, err)
	}
	if compressed {
		content = truncationReader{content}
	} else if path == s.entry.Name {
		content = &progressReader{Reader: content, share: &s.share, size: file.Info().Size}
	}
	return readCloser{content, file}, nil
}

// text opens a text file for a parser that finds the lines itself. The caller
// closes it, and passes what it reads through [textfile.Check].
func (s *scan) text(path string) (io.ReadCloser, error) {
	content, err := s.unpacked(path)
	if err != nil {
		return nil, err
	}
	return readCloser{textfile.NewReader(content), content}, nil
}

// lines calls each for every line that is not blank, without its line ending. Numbers count from 1.
func (s *scan) lines(path string, each func(number int, line string) error) error {
	content, err := s.unpacked(path)
	if err != nil {
		return err
	}
	defer content.Close()
	return textfile.Lines(path, content, func(number int, line string) error {
		if strings.TrimSpace(line) == "" {
			return nil
		}
		return each(number, line)
	})
}

// parseLines runs parse on every line that is not blank, side by side. Its error fails the index, with the line's number.
func (s *scan) parseLines(path string, parse func(t *task, number int, line string) error) error {
	return s.lines(path, func(number int, line string) error {
		return s.enqueue(func(t *task) error {
			if err := parse(t, number, line); err != nil {
				return fmt.Errorf("%s:%d: %w", path, number, err)
			}
			return nil
		})
	})
}

var compressions = []struct {
	// magic starts the file. A ? stands for any byte.
	magic  string
	unpack func(io.Reader) (io.Reader, error)
}{
	{"\x1f\x8b\x08", func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) }},
	// A key or a member's name may start with BZh too, so the first block's magic counts as well.
	{"BZh?1AY&SY", func(r io.Reader) (io.Reader, error) { return bzip2.NewReader(r), nil }},
	{"\xfd7zXZ\x00", func(r io.Reader) (io.Reader, error) { return xz.NewReader(r) }},
}

// stream returns a function that starts to read a file's content, unpacked if it is compressed.
func stream(file storage.File) (start func() (io.Reader, error), compressed bool) {
	stored := bufio.NewReader(io.NewSectionReader(file, 0, file.Info().Size))
	head := make([]byte, 16)
	n, _ := file.ReadAt(head, 0) // A read that fails here fails again for the caller.
	for _, compression := range compressions {
		if startsWith(head[:n], compression.magic) {
			return func() (io.Reader, error) { return compression.unpack(stored) }, true
		}
	}
	return func() (io.Reader, error) { return stored, nil }, false
}

func startsWith(head []byte, magic string) bool {
	return slices.EqualFunc(head[:min(len(head), len(magic))], []byte(magic), func(got, want byte) bool { return got == want || want == '?' })
}

// openPlain opens an archive for reading by offset, which takes an unpacked copy of a compressed one.
func (s *scan) openPlain(path string) (file storage.File, plainPath string, err error) {
	if file, err = s.open(path); err != nil {
		return nil, "", err
	}
	content, compressed := stream(file)
	if !compressed {
		return file, path, nil
	}
	defer file.Close()
	return s.openUnpacked(path, file.Info(), Piece{}, content)
}

// openUnpacked opens the indexer's copy of one piece of a file.
func (s *scan) openUnpacked(path string, info storage.Info, p Piece, content func() (io.Reader, error)) (storage.File, string, error) {
	plainPath, err := s.indexer.Unpack(path, info, p, content)
	if err != nil {
		return nil, "", err
	}
	plain, err := s.open(plainPath)
	return plain, plainPath, err
}

func holdsFolder(members []storage.Entry, name string) bool {
	return slices.Contains(members, storage.Entry{Name: name, Folder: true})
}

func holdsFile(members []storage.Entry, name string) bool {
	return slices.Contains(members, storage.Entry{Name: name})
}

// subfolders names the folders in a folder, in order. It passes over hidden ones.
func (s *scan) subfolders(folder string) (names []string, err error) {
	members, err := s.list(folder)
	for _, member := range members {
		if member.Folder && !strings.HasPrefix(member.Name, ".") {
			names = append(names, member.Name)
		}
	}
	return names, err
}

// resolve makes a path that a manifest lists absolute.
func (s *scan) resolve(path string) string { return pathname.Resolve(s.root, path) }

// open opens a file that the catalog depends on as a whole, such as a manifest or a shard.
func (s *scan) open(path string) (storage.File, error) {
	return s.indexer.OpenWhole(s.ctx, path)
}

// list lists a folder that the catalog depends on.
func (s *scan) list(folder string) ([]storage.Entry, error) {
	return s.indexer.List(s.ctx, folder)
}

// beside returns the path of name in the folder of the manifest.
func (s *scan) beside(name string) string {
	folder, _ := path.Split(withoutQuery(s.path))
	return pathname.Resolve(folder, name)
}

// withoutQuery cuts the query off an HTTP URL, since a signature may hold slashes, dots and stars.
func withoutQuery(path string) string {
	if pathname.IsURL(path) && strings.EqualFold(path[:min(len(path), len("http"))], "http") {
		path, _, _ = strings.Cut(path, "?")
	}
	return path
}

func (s *scan) exists(path string) bool {
	_, err := s.indexer.Stat(s.ctx, path)
	return err == nil
}

func (s *scan) wholeText(path string) (string, error) {
	text, err := s.text(path)
	if err != nil {
		return "", err
	}
	defer text.Close()
	var whole strings.Builder
	size, err := io.Copy(&whole, io.LimitReader(text, maxDocumentBytes+1))
	if size > maxDocumentBytes {
		err = fmt.Errorf("it is over the limit of %d bytes for one JSON object: save it as JSON lines", maxDocumentBytes)
	}
	if err := cmp.Or(err, textfile.Check(whole.String())); err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return whole.String(), nil
}

// decodeFile stores a file of JSON in what into points to.
func (s *scan) decodeFile(path string, into any) error {
	text, err := s.wholeText(path)
	if err != nil {
		return err
	}
	if err := decodeJSON(text, into); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

type numberedLine struct {
	number int
	text   string
}

var errEnoughLines = errors.New("enough lines have been read")

// firstLines returns the first of a file's lines that are not blank, and at least one.
func (s *scan) firstLines(path string) (lines []numberedLine, err error) {
	err = s.lines(path, func(number int, line string) error {
		lines = append(lines, numberedLine{number, line})
		if len(lines) == headLines {
			return errEnoughLines
		}
		return nil
	})
	switch {
	case errors.Is(err, errEnoughLines), err == nil && len(lines) > 0:
		return lines, nil
	case err == nil:
		return nil, fmt.Errorf("%s is empty: it must list at least one utterance", path)
	default:
		return nil, err
	}
}

// firstBytes returns the start of a file, unpacked, or "" if it cannot be read: whoever reads it in earnest says why.
func (s *scan) firstBytes(path string) string {
	content, err := s.unpacked(path)
	if err != nil {
		return ""
	}
	defer content.Close()
	start, _ := io.ReadAll(io.LimitReader(content, 4<<10))
	return string(start)
}
