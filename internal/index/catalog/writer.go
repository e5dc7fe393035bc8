package catalog

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unsafe"

	"github.com/speechfeed/speechfeed/internal/storage/cachedir"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

const (
	maxRows    = math.MaxInt32
	maxColumns = 64
)

// Writer builds a catalog. It spills each column to disk, so its memory does not grow with the rows.
type Writer struct {
	path    string
	rows    int
	keys    *stringWriter
	origins *section
	columns []*columnWriter

	unreadableKeys, unreadable *stringWriter
	dependencyPaths            *stringWriter
	dependencies               *section
	// sections is in the order in which Open takes them.
	sections []*section
	// digest covers the rows so far, and digested is room for one row's bytes.
	digest   hash.Hash
	digested []byte
	// digestOrder names the columns in the order of their first cells that are not optional.
	digestOrder []string
	// filesDigest and written become the catalog's [Files].
	filesDigest hash.Hash
	written     int64
	// err is the first failure of the disk; later calls report it.
	err error
}

// A columnWriter has an entry for every row so far, also for those that lack the column. A text column has only strings.
type columnWriter struct {
	Column
	strings            *stringWriter
	extents, locations *section
	// optional is nil until the column has an optional cell.
	optional hash.Hash
	// width is that of a kept array's first cell that has rows, or 0 until then. That cell also sets Axes.
	width uint32
}

// A section is one part of the catalog, in a temporary file until Commit joins them all. size includes what is buffered.
type section struct {
	file   *os.File
	buffer *bufio.Writer
	size   int
}

type stringWriter struct {
	ends, bytes *section
}

// NewWriter starts a catalog that Commit will put at path. Close it in any case.
func NewWriter(path string) *Writer {
	w := &Writer{path: path, digest: sha256.New(), filesDigest: sha256.New()}
	w.keys, w.origins = w.newStrings(), w.newSection()
	w.unreadableKeys, w.unreadable = w.newStrings(), w.newStrings()
	w.dependencyPaths, w.dependencies = w.newStrings(), w.newSection()
	return w
}

func (w *Writer) newSection() *section {
	file, err := os.CreateTemp(filepath.Dir(w.path), "section-*")
	if err == nil {
		// Unlinked at once, so that a killed process leaves nothing behind.
		err = os.Remove(file.Name())
	}
	w.fail(err)
	s := &section{file: file, buffer: bufio.NewWriterSize(file, 64<<10)}
	w.sections = append(w.sections, s)
	return s
}

func (w *Writer) newStrings() *stringWriter {
	return &stringWriter{ends: w.newSection(), bytes: w.newSection()}
}

// put leaves errors in the buffer, which reports them on Flush.
func put[T uint64 | Origin | Extent | Location | storedDependency](s *section, record T) {
	bytes := append(s.buffer.AvailableBuffer(), unsafe.Slice((*byte)(unsafe.Pointer(&record)), unsafe.Sizeof(record))...)
	n, _ := s.buffer.Write(bytes)
	s.size += n
}

func (s *stringWriter) put(text string, flags uint64) {
	n, _ := s.bytes.buffer.WriteString(text)
	s.bytes.size += n
	put(s.ends, uint64(s.bytes.size)|flags)
}

// noCell is what a row that lacks a column stores there. It never changes.
var noCell Cell

func (c *columnWriter) put(cell *Cell) {
	switch {
	case cell == nil:
		cell = &noCell
		c.strings.put("", absent)
	case cell.Unfit != "":
		c.strings.put(cell.Unfit, absent)
	case c.Kind.IsText():
		c.strings.put(cell.Text, 0)
	case c.Kind == AudioList:
		cell.Source.Extent = Extent{Length: uint32(len(cell.Items)), Width: 1}
		c.strings.put(beforeParts+packSources(cell.Items), 0)
	case cell.Source.Tracks != "":
		c.strings.put(cell.Source.Path+beforeParts+tracksTag+cell.Source.Tracks, 0)
	case cell.Source.Inline != "":
		c.strings.put(cell.Source.Path+beforeParts+inlineTag+cell.Source.Inline, 0)
	default:
		c.strings.put(cell.Source.Path, 0)
	}
	if !c.Kind.IsText() {
		put(c.extents, cell.Source.Extent)
		put(c.locations, cell.Source.Location)
	}
}

// fitShape marks a kept array as unfit if it cannot share a batch with the earlier ones.
func (c *columnWriter) fitShape(cell *Cell) {
	shape := func(axes int, width uint32) string {
		if axes == 1 {
			return "[T]"
		}
		return fmt.Sprintf("[T, %d]", width)
	}
	switch {
	case cell.Source.Length == 0:
		c.Axes = max(c.Axes, 1)
	case c.width == 0:
		c.Axes, c.width = cell.Axes, cell.Source.Width
	case cell.Axes != c.Axes || cell.Source.Width != c.width:
		cell.Unfit = fmt.Sprintf("its %s has the shape %s, but that of the first utterance %s: save them alike, with the time first",
			c.Name, shape(cell.Axes, cell.Source.Width), shape(c.Axes, c.width))
		cell.Source = Source{}
	}
}

// Add appends a row. A column that earlier rows lacked begins here.
func (w *Writer) Add(row *Row) error {
	if w.rows == maxRows {
		return fmt.Errorf("over the limit of %d utterances in one job", maxRows)
	}
	for i := range row.Cells {
		cell := &row.Cells[i]
		if strings.Contains(cell.Source.Path, beforeParts) {
			return fmt.Errorf("its path %q holds a zero byte: mend the manifest", cell.Source.Path)
		}
		if err := w.ensureColumn(cell.Column); err != nil {
			return err
		}
		if !cell.Optional && !slices.Contains(w.digestOrder, cell.Name) {
			w.digestOrder = append(w.digestOrder, cell.Name)
		}
	}
	w.keys.put(row.Key, 0)
	put(w.origins, row.Origin)
	for _, column := range w.columns {
		cell := row.Cell(column.Name)
		if cell != nil && cell.Axes > 0 {
			column.fitShape(cell)
		}
		column.put(cell)
		if cell != nil && (cell.Optional || cell.Unfit != "") {
			w.digestOptional(column, cell)
		}
		if cell != nil && !column.Kind.IsText() {
			cell.Source.EachFile(w.digestFile)
			for i := range cell.Items {
				cell.Items[i].EachFile(w.digestFile)
			}
		}
	}
	w.digestRow(row)
	w.rows++
	return w.err
}

// digestRow must go on giving the same bytes for the same row, since checkpoints hold the digest.
func (w *Writer) digestRow(row *Row) {
	w.digested = appendDigested(w.digested[:0], row.Key)
	for _, name := range w.digestOrder {
		cell := row.Cell(name)
		if cell == nil || cell.Optional {
			continue
		}
		w.digested = appendSource(appendDigested(w.digested, name), cmp.Or(cell.Text, cell.Source.Inline), &cell.Source)
		for _, part := range cell.Items {
			w.digested = appendSource(w.digested, "", &part)
		}
	}
	w.digest.Write(w.digested)
}

func (w *Writer) digestOptional(column *columnWriter, cell *Cell) {
	if column.optional == nil {
		column.optional = sha256.New()
	}
	text := cell.Text
	if cell.Unfit != "" {
		text = "\x00" // A reason may be worded anew, and may name a path.
	}
	w.digested = appendDigested(w.digested[:0], text, uint64(w.rows))
	column.optional.Write(w.digested)
}

// digestFile must go on giving the same bytes for the same files, or running loaders would fail at an upgrade.
func (w *Writer) digestFile(s *Source) {
	var remoteVersion int64
	if pathname.IsURL(s.Path) {
		remoteVersion = s.Modified
	} else {
		w.written = max(w.written, s.Modified)
	}
	w.digested = appendDigested(w.digested[:0], "", uint64(s.FileSize), uint64(s.Offset), uint64(s.Size), uint64(s.Checksum), uint64(remoteVersion))
	w.filesDigest.Write(w.digested)
}

func appendSource(out []byte, text string, s *Source) []byte {
	out = appendDigested(out, text, uint64(s.Length), uint64(s.Width)|uint64(s.Channel)<<32, uint64(s.Rate), uint64(s.Start))
	if s.Tracks == "" {
		return out
	}
	mix := s.Mix()
	return appendMix(out, &mix, func(out []byte, within *Source) []byte { return appendSource(out, "", within) })
}

func appendDigested(out []byte, text string, numbers ...uint64) []byte {
	out = append(binary.AppendUvarint(out, uint64(len(text))), text...)
	for _, number := range numbers {
		out = binary.AppendUvarint(out, number)
	}
	return out
}

// ensureColumn adds a column that is new, as absent in all earlier rows.
func (w *Writer) ensureColumn(want Column) error {
	for _, column := range w.columns {
		if column.Name != want.Name {
			continue
		}
		if column.Kind != want.Kind {
			return fmt.Errorf("its %s is %s, but earlier utterances have %s there: list one kind in a job", want.Name, want.Kind, column.Kind)
		}
		if column.FrameRate != want.FrameRate {
			column.FrameRate = 0
		}
		return nil
	}
	if len(w.columns) == maxColumns {
		return fmt.Errorf("over the limit of %d columns", maxColumns)
	}
	column := &columnWriter{Column: want, strings: w.newStrings()}
	if !want.Kind.IsText() {
		column.extents, column.locations = w.newSection(), w.newSection()
	}
	for range w.rows {
		column.put(nil)
	}
	w.columns = append(w.columns, column)
	return nil
}

// AddUnreadable lists an utterance that is left out.
func (w *Writer) AddUnreadable(key, message string) {
	w.unreadableKeys.put(key, 0)
	w.unreadable.put(message, 0)
}

// Commit puts the finished catalog in place in one step.
func (w *Writer) Commit(header Header) error {
	if w.err == nil {
		w.fail(replace(w.path, func(out *os.File) error { return w.writeTo(out, header) }))
	}
	return w.err
}

func (w *Writer) fail(err error) {
	if err != nil && w.err == nil {
		w.err = fmt.Errorf("cannot write the catalog: %w: set --cache or SPEECHFEED_CACHE to a writable folder with room", err)
	}
}

func (w *Writer) writeTo(out *os.File, header Header) (err error) {
	f := footer{Header: header, Version: Version, Digest: hex.EncodeToString(w.digest.Sum(nil))}
	f.Files = Files{Digest: hex.EncodeToString(w.filesDigest.Sum(nil)), Written: w.written}
	for _, column := range w.columns {
		optional := ""
		if column.optional != nil {
			optional = hex.EncodeToString(column.optional.Sum(nil))
		}
		f.Columns, f.OptionalDigests = append(f.Columns, column.Column), append(f.OptionalDigests, optional)
	}
	var size int64
	for _, s := range w.sections {
		f.Sections = append(f.Sections, s.size)
		_, _ = s.buffer.Write(make([]byte, padded(s.size)-s.size))
		if err := s.buffer.Flush(); err != nil {
			return err
		}
		if _, err := s.file.Seek(0, io.SeekStart); err != nil {
			return err
		}
		// From file to file, the kernel copies. Closing each at once halves the disk needed.
		copied, err := io.Copy(out, s.file)
		if err := errors.Join(err, s.file.Close()); err != nil {
			return err
		}
		size += copied
	}
	if f.Checksum, err = checksum(out, size); err != nil {
		return err
	}
	encoded, err := json.Marshal(f)
	if err != nil {
		return err
	}
	tail := binary.LittleEndian.AppendUint32(encoded, uint32(len(encoded)))
	tail = binary.LittleEndian.AppendUint32(tail, crc32.ChecksumIEEE(encoded))
	_, err = out.Write(append(tail, magic...))
	return err
}

// Close frees the spilled columns.
func (w *Writer) Close() {
	for _, s := range w.sections {
		s.file.Close()
	}
}

// replace puts the file that write makes at path, in one step.
func replace(path string, write func(out *os.File) error) error {
	out, err := cachedir.CreatePartial(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer out.Close()
	if err := write(out.File); err != nil {
		return err
	}
	return out.Commit(path)
}
