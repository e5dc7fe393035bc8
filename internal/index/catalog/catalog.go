package catalog

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"iter"
	"os"
	"slices"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/speechfeed/speechfeed/internal/storage/cachedir"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

// Version is raised when the layout of a catalog, a journal or a derived file
// changes, or when a manifest would give other rows. Their files' names hold it.
const Version = 8

// A file is its sections, each padded to sectionAlignment, then the footer as
// JSON, then a trailer: the footer's length and CRC-32 as uint32, and the magic.
const (
	magic            = "SFCATLOG"
	trailerSize      = 8 + len(magic)
	sectionAlignment = 8

	// absent marks the end offset of a string that its row lacks. What is stored in its place is the reason, if any.
	absent = 1 << 63
	// beforeParts stands between a path and what a cell has beside it: tracks, inline numbers or items. No path holds it.
	beforeParts = "\x00"
	// One of these starts what a single source has beside its path.
	tracksTag, inlineTag = "T", "I"
)

// Header is what a catalog knows beside its rows.
type Header struct {
	Manifests []string `json:"manifests"`
	// Notes tell the user what indexing passed over or did on their behalf.
	Notes []string `json:"notes"`
	// PassedOver counts, by their reason, the rows that the manifests list but that are no part of the data.
	PassedOver map[string]int `json:"passed_over,omitempty"`
	// FFmpeg is the version of ffmpeg that measured or refused some of the audio, if one did.
	FFmpeg string `json:"ffmpeg,omitempty"`
	// Uses names what else of the cache belongs to the catalog: its journals, and the versions of archives that it has unpacked.
	Uses []string `json:"uses,omitempty"`
}

// Files sums up the [Location] of every source, which [Catalog.Digest] leaves out.
type Files struct {
	// Digest covers sizes, offsets, checksums and the versions of remote files. Equal copies of the data have the same.
	Digest string `json:"digest"`
	// Written is the latest time of a local file, in Unix nanoseconds.
	Written int64 `json:"written"`
}

// A footer describes the sections before it.
type footer struct {
	Header
	Version int      `json:"version"`
	Digest  string   `json:"digest"`
	Files   Files    `json:"files"`
	Columns []Column `json:"columns"`
	// OptionalDigests has an entry for each column.
	OptionalDigests []string `json:"optional_digests"`
	// Sections holds sizes in bytes, in the order in which Open takes them.
	Sections []int `json:"sections"`
	// Checksum is that of the sections.
	Checksum uint32 `json:"checksum"`
}

// Catalog is a mapped catalog. It is safe for concurrent use. The strings that
// it returns are views of the mapping, and end with Close.
type Catalog struct {
	Header
	// Digest covers keys, texts and lengths, but no path, so it survives a move of the data.
	Digest  string
	Files   Files
	Columns []Column
	// Checked is for whoever opens the catalog to set: it describes the files as they were at that time, or later.
	Checked time.Time

	// file identifies the one that is mapped, for [Catalog.Replaced].
	file     os.FileInfo
	path     string
	claim    *cachedir.Claim
	checksum uint32
	mapped   []byte
	// keys, origins and each of the columns have one entry for each row. All lists are views of mapped.
	keys    stringList
	origins []Origin
	columns []columnData

	// joined holds the catalogs whose columns [Catalog.Join] has added.
	joined []*Catalog

	optionalDigests            []string
	unreadableKeys, unreadable stringList
	dependencyPaths            stringList
	dependencies               []storedDependency
}

type columnData struct {
	// strings holds the texts, or the sources' paths.
	strings   stringList
	extents   []Extent
	locations []Location
}

// A stringList is strings laid end to end. ends has the offset after each, and may have the absent bit set.
type stringList struct {
	ends  []uint64
	bytes []byte
}

// at returns one string. The checksum covers only parts of a large catalog, so bad offsets give an absent one, and no panic.
func (l stringList) at(i int) (text string, present bool) {
	var start uint64
	if i > 0 {
		start = l.ends[i-1] &^ absent
	}
	end := l.ends[i] &^ absent
	if start > end || end > uint64(len(l.bytes)) {
		return "", false
	}
	return unsafe.String(unsafe.SliceData(l.bytes[start:end]), end-start), l.ends[i]&absent == 0
}

// Open maps a catalog file.
func Open(path string) (*Catalog, error) { return OpenClaimed(path, nil) }

// OpenClaimed is Open for a catalog that other hosts may replace or tidy. A catalog that opens releases the claim when it is closed.
func OpenClaimed(path string, claim *cachedir.Claim) (*Catalog, error) {
	file, err := os.Open(claim.Pin(path))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() == 0 { // It cannot be mapped.
		return nil, fmt.Errorf("catalog %s: %w", path, errDamaged)
	}
	mapped, err := unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("map catalog %s: %w", path, err)
	}
	c, err := parse(mapped, file)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("catalog %s: %w", path, err), unix.Munmap(mapped))
	}
	c.path, c.file, c.claim = path, info, claim
	claim.Add(c.Uses...)
	return c, nil
}

var errDamaged = errors.New("it is cut short or damaged")

// parse checks data through file, which has the same bytes, so that the check maps no pages in.
func parse(data []byte, file io.ReaderAt) (*Catalog, error) {
	footerEnd := len(data) - trailerSize
	if footerEnd < 0 || string(data[len(data)-len(magic):]) != magic {
		return nil, errDamaged
	}
	footerStart := footerEnd - int(binary.LittleEndian.Uint32(data[footerEnd:]))
	if footerStart < 0 || crc32.ChecksumIEEE(data[footerStart:footerEnd]) != binary.LittleEndian.Uint32(data[footerEnd+4:]) {
		return nil, errDamaged
	}
	var f footer
	if err := json.Unmarshal(data[footerStart:footerEnd], &f); err != nil {
		return nil, errDamaged
	}
	if f.Version != Version {
		return nil, fmt.Errorf("it has version %d, and this build reads %d", f.Version, Version)
	}
	if sum, err := checksum(file, int64(footerStart)); err != nil || sum != f.Checksum {
		return nil, errDamaged
	}

	sections := &sectionReader{data: data[:footerStart], sizes: f.Sections}
	c := &Catalog{Header: f.Header, Digest: f.Digest, Files: f.Files, Columns: f.Columns, mapped: data, checksum: f.Checksum}
	c.optionalDigests = f.OptionalDigests
	c.keys, c.origins = sections.strings(), records[Origin](sections)
	c.unreadableKeys, c.unreadable = sections.strings(), sections.strings()
	c.dependencyPaths, c.dependencies = sections.strings(), records[storedDependency](sections)
	counts := []int{len(c.keys.ends)}
	for _, column := range f.Columns {
		stored := columnData{strings: sections.strings()}
		counts = append(counts, len(stored.strings.ends))
		if !column.Kind.IsText() {
			stored.extents, stored.locations = records[Extent](sections), records[Location](sections)
			counts = append(counts, len(stored.extents), len(stored.locations))
		}
		c.columns = append(c.columns, stored)
	}
	if sections.damaged || len(c.dependencyPaths.ends) != len(c.dependencies) || len(sections.data) > 0 || slices.ContainsFunc(counts, func(n int) bool { return n != c.Len() }) {
		return nil, errDamaged
	}
	return c, nil
}

// A sectionReader takes a file's sections off its front, in order. damaged is set once one does not fit.
type sectionReader struct {
	data    []byte
	sizes   []int
	damaged bool
}

func (s *sectionReader) strings() stringList {
	return stringList{ends: records[uint64](s), bytes: records[byte](s)}
}

// records returns the next section as a list of T, without a copy.
func records[T any](s *sectionReader) []T {
	if len(s.sizes) == 0 || s.sizes[0] < 0 || s.sizes[0] > len(s.data) || padded(s.sizes[0]) > len(s.data) {
		s.damaged = true
		return nil
	}
	var record T
	section := s.data[:s.sizes[0]]
	s.data, s.sizes = s.data[padded(len(section)):], s.sizes[1:]
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(section))), len(section)/int(unsafe.Sizeof(record)))
}

func padded(size int) int {
	return (size + sectionAlignment - 1) / sectionAlignment * sectionAlignment
}

// Close unmaps the catalog.
func (c *Catalog) Close() error {
	mapped := c.mapped
	c.mapped = nil // Another mapping may get its address.
	defer c.claim.Release()
	err := unix.Munmap(mapped)
	for _, computed := range c.joined {
		err = errors.Join(err, computed.Close())
	}
	return err
}

// Path returns where the catalog was opened.
func (c *Catalog) Path() string { return c.path }

// Replaced reports whether the file that is mapped is no longer the one at Path.
func (c *Catalog) Replaced() bool {
	now, err := os.Stat(c.path)
	return err != nil || !os.SameFile(now, c.file)
}

// Len counts the rows.
func (c *Catalog) Len() int { return len(c.origins) }

// A RowID is the place of a row in its catalog, from 0 to Len-1.
type RowID uint32

// A ColumnID is the place of a column in [Catalog.Columns].
type ColumnID int

// EachColumn goes through a catalog's columns in order.
func EachColumn(columns []Column) iter.Seq2[ColumnID, Column] {
	return func(yield func(ColumnID, Column) bool) {
		for i, column := range columns {
			if !yield(ColumnID(i), column) {
				return
			}
		}
	}
}

// Rows goes through all rows in order.
func (c *Catalog) Rows() iter.Seq[RowID] {
	return func(yield func(RowID) bool) {
		for row := range RowID(c.Len()) {
			if !yield(row) {
				return
			}
		}
	}
}

// Key returns a row's key.
func (c *Catalog) Key(row RowID) string {
	key, _ := c.keys.at(int(row))
	return key
}

// Origin returns where a row was listed.
func (c *Catalog) Origin(row RowID) Origin { return c.origins[row] }

// Describe names a row for a message: its manifest, line and key.
func (c *Catalog) Describe(row RowID) string {
	origin, manifest := c.Origin(row), "catalog"
	if int(origin.Manifest) < len(c.Manifests) {
		manifest = c.Manifests[origin.Manifest]
	}
	return Describe(pathname.Redact(manifest), origin.Line, c.Key(row))
}

// Describe names an utterance for a message.
func Describe(manifest string, line uint32, key string) string {
	if line > 0 {
		manifest = fmt.Sprintf("%s:%d", manifest, line)
	}
	return fmt.Sprintf("%s: utterance %q", pathname.Printable(manifest), key)
}

// Text returns a row's text in a column that [Kind.IsText], or its path in any other.
func (c *Catalog) Text(column ColumnID, row RowID) (text string, present bool) {
	text, present = c.columns[column].strings.at(int(row))
	if !present {
		return "", false
	}
	if !c.Columns[column].Kind.IsText() {
		text, _, _ = strings.Cut(text, beforeParts)
	}
	return text, true
}

// WhyUnfit returns the reason of a cell that is [Cell.Unfit], and "" for any other.
func (c *Catalog) WhyUnfit(column ColumnID, row RowID) string {
	if reason, present := c.columns[column].strings.at(int(row)); !present {
		return reason
	}
	return ""
}

// WhyAbsent says why a row has nothing in a column: its cell is unfit, or it has none.
func (c *Catalog) WhyAbsent(column ColumnID, row RowID) string {
	if reason := c.WhyUnfit(column, row); reason != "" {
		return reason
	}
	return "it has no " + c.Columns[column].Name
}

// OptionalDigest covers the column's texts that [Row.SetOptionalText] gave, and which are unfit. It is empty if there are none.
func (c *Catalog) OptionalDigest(column ColumnID) string { return c.optionalDigests[column] }

// Extent returns the size of a row's source.
func (c *Catalog) Extent(column ColumnID, row RowID) Extent { return c.columns[column].extents[row] }

// Source returns a row's source.
func (c *Catalog) Source(column ColumnID, row RowID) Source {
	stored, _ := c.columns[column].strings.at(int(row))
	source := Source{Extent: c.Extent(column, row), Location: c.columns[column].locations[row]}
	path, rest, _ := strings.Cut(stored, beforeParts)
	source.Path = path
	if c.Columns[column].Kind == AudioList {
		return source
	}
	if tracks, isMix := strings.CutPrefix(rest, tracksTag); isMix {
		source.Tracks = tracks
	} else {
		source.Inline = strings.TrimPrefix(rest, inlineTag)
	}
	return source
}

// Sources appends the items of a row's [AudioList].
func (c *Catalog) Sources(into []Source, column ColumnID, row RowID) []Source {
	stored, _ := c.columns[column].strings.at(int(row))
	_, items, _ := strings.Cut(stored, beforeParts)
	return appendPacked(into, items)
}

// Unreadable counts the utterances that indexing left out.
func (c *Catalog) Unreadable() int { return len(c.unreadable.ends) }

// UnreadableKey returns the key of one of them.
func (c *Catalog) UnreadableKey(i int) string {
	key, _ := c.unreadableKeys.at(i)
	return key
}

// WhyUnreadable names one of them, and the reason.
func (c *Catalog) WhyUnreadable(i int) string {
	message, _ := c.unreadable.at(i)
	return message
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Reading all of a large catalog would make opening it slow, so its checksum
// covers so many blocks, evenly spread. A smaller one is covered whole.
const (
	checkedBlocks    = 256
	checkedBlockSize = 64 << 10
)

func checksum(file io.ReaderAt, size int64) (uint32, error) {
	sum, buffer := crc32.New(castagnoli), make([]byte, checkedBlockSize)
	stride := max(checkedBlockSize, size/checkedBlocks)
	for offset := int64(0); offset < size; offset += stride {
		block := buffer[:min(checkedBlockSize, size-offset)]
		if _, err := file.ReadAt(block, offset); err != nil {
			return 0, err
		}
		sum.Write(block)
	}
	return sum.Sum32(), nil
}
