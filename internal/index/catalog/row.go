// Package catalog stores what is known of each utterance without decoding it:
// its key, its texts, and where its audio and arrays lie and how long they are.
//
// A catalog is one immutable, versioned, columnar file that is mapped into
// memory. It is a cache: one of another version is built again.
//
// To make one, call [NewWriter], [Writer.Add] for each row in order, and
// [Writer.Commit]. To read one, call [Open], find a column's position in
// [Catalog.Columns], and ask for a [RowID]'s [Catalog.Text] or [Catalog.Source].
//
// Two kinds of file lie beside a catalog. A [Journal] keeps what a build has
// learnt, and [Catalog.SaveDerived] keeps what is slow to compute from the rows.
package catalog

import (
	"math"
	"strings"
)

// Kind is the type of a column.
type Kind string

// The kinds of column. A cell of Audio, Frames or Integers is a [Source], one of AudioList several, and all others are texts.
const (
	Audio     Kind = "audio"
	AudioList Kind = "audio_list"
	Frames    Kind = "frames"
	Integers  Kind = "integers"
	Text      Kind = "text"
	// Number and Integer are written as strconv.ParseFloat and strconv.ParseInt read them.
	Number  Kind = "number"
	Integer Kind = "integer"
	// Segments are as example.PackSegments gives them, and a Chat is compact JSON.
	Segments Kind = "segments"
	Chat     Kind = "chat"
)

// IsText reports whether a cell of this kind is what [Catalog.Text] returns.
func (k Kind) IsText() bool {
	return k == Text || k == Number || k == Integer || k == Segments || k == Chat
}

// Column names one thing that utterances have. A row may lack it.
type Column struct {
	Name string `json:"name"`
	Kind Kind   `json:"kind"`
	// Axes is 1 or 2 for a kept array, as the data has it, and 0 for all else.
	Axes int `json:"axes,omitempty"`
	// FrameRate is the frames a second of stored features, where their manifest tells it and all rows have the same. Otherwise it is 0.
	FrameRate float64 `json:"frame_rate,omitempty"`
}

// Row is one utterance, as a manifest reader gives it.
type Row struct {
	Key string
	Origin
	Cells []Cell
}

// An EntryID is the place of an entry in a job's data, and so of its name in [Header.Manifests].
type EntryID uint32

// Origin says where a row was listed.
type Origin struct {
	// Manifest is the entry of the job's data that stands for the list.
	Manifest EntryID
	// Line counts from 1; it is 0 for a file found in a folder.
	Line uint32
	// Repeat counts the earlier rows with the same key.
	Repeat uint32
}

// Cell is a row's content in one column.
type Cell struct {
	Column
	Text   string
	Source Source
	// Items are those of an [AudioList].
	Items []Source
	// Optional keeps a text out of [Catalog.Digest], and puts it in [Catalog.OptionalDigest].
	Optional bool
	// Unfit, if it is set, says why the cell cannot be used.
	Unfit string
}

// Cell returns the row's cell in a column, or nil.
func (r *Row) Cell(column string) *Cell {
	for i := range r.Cells {
		if r.Cells[i].Name == column {
			return &r.Cells[i]
		}
	}
	return nil
}

// addCell returns an empty cell to be filled in place, since one is large enough for its copies to slow indexing down.
func (r *Row) addCell(column string, kind Kind) *Cell {
	r.Cells = append(r.Cells, Cell{})
	cell := &r.Cells[len(r.Cells)-1]
	cell.Name, cell.Kind = column, kind
	return cell
}

// SetText gives the row a text.
func (r *Row) SetText(column, text string) {
	r.addCell(column, Text).Text = text
}

// SetOptionalText gives the row a text that identifies the data only for a job that loads its column.
func (r *Row) SetOptionalText(column, text string) {
	cell := r.addCell(column, Text)
	cell.Text, cell.Optional = text, true
}

// SetUnfitText gives the row a text that does not belong to its audio, so that only a job which loads
// that column loses the row. The digest covers the text as usual, and the optional digest that it is unfit.
func (r *Row) SetUnfitText(column, text, reason string) {
	cell := r.addCell(column, Text)
	cell.Text, cell.Unfit = text, reason
}

// LeftOutColumn has, for each row that its format's options leave out, the reason under which it is counted.
const LeftOutColumn = "left_out.reason"

// SetSource gives the row audio or an array.
func (r *Row) SetSource(column string, kind Kind, source Source) {
	r.addCell(column, kind).Source = source
}

// Source is audio or an array, stored in a range of a file.
type Source struct {
	Path string
	Extent
	Location
	// Tracks is empty unless [Mixed] made the source. Path and Location then describe its first file, if it has one, and only [Source.Mix] serves for reading.
	Tracks string
	// Inline holds the numbers of an array that its manifest lists, row by row in a plain Encoding. Path then only names
	// the manifest, and there is no Location. An array of Length 0 has no numbers anywhere.
	Inline string
}

// Clone returns a source that stays valid after its catalog is closed.
func (s Source) Clone() Source {
	s.Path, s.Tracks, s.Inline = strings.Clone(s.Path), strings.Clone(s.Tracks), strings.Clone(s.Inline)
	return s
}

// AllChannels is the Channel of a source that averages its file's channels, whatever the job says.
const AllChannels = math.MaxUint8

// Extent is the part of a source that planning reads. Its layout is the stored one.
type Extent struct {
	// Length counts the samples of one channel, an array's rows, or the items of an [AudioList].
	Length uint32
	// Width counts channels, or an array's columns. It is 0 where a row lacks the column.
	Width uint32
	// Rate is the samples a second, or 0 for an array.
	Rate uint32
	// Encoding is an array.Encoding, or 0 for an audio file.
	Encoding uint16
	// PCM16 is 1 if every sample is a 16-bit value.
	PCM16 uint8
	// Channel is 1 more than the channel that the row names, or [AllChannels], or 0 where the job chooses.
	Channel uint8
}

// Location is the part of a source that only reading needs. Its layout is the stored one.
type Location struct {
	// FileSize and Modified are from the file's [FileVersion]. They and the checksum let a reader notice a change.
	FileSize, Modified int64
	// Offset and Size give the bytes within the file, such as a tar member.
	Offset, Size int64
	// Start is the first sample of a segment, or the first row of a part of an array.
	Start int64
	// Checksum is that of the Covered bytes from Offset on and, if InTar is 1, of the tar header before them.
	Checksum uint32
	Covered  uint16
	InTar    uint8
	// FFmpeg is 1 if ffmpeg decodes the audio.
	FFmpeg uint8
}

// unopened is the FileSize of a source that only a manifest vouches for.
const unopened = -1

// Declared is the location of an audio file that indexing has not opened.
// frames is the length that the manifest gives the whole file, or 0.
func Declared(frames int64) Location { return Location{FileSize: unopened, Size: frames} }

// Declared reports whether the source's extent is the manifest's word, which a reader has to check.
func (s *Source) Declared() bool { return s.FileSize == unopened }

// DeclaredWhole reports whether the manifest says that the source is all of its file.
func (s *Source) DeclaredWhole() bool {
	return s.Declared() && s.Start == 0 && int64(s.Length) == s.Size
}

// Seconds returns the length of audio, and 0 for an array.
func (e Extent) Seconds() float64 {
	if e.Rate == 0 {
		return 0
	}
	return float64(e.Length) / float64(e.Rate)
}
