package maker

import (
	"slices"

	"github.com/speechfeed/speechfeed/internal/batch"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

// A Row is a row of an order on its way into a batch.
//
// A row that takes the place of a damaged or skipped utterance is a stand-in. It repeats another row
// of the batch, so that the model sees ordinary numbers, or is made from zeros if there is none to repeat.
type Row struct {
	// Prediction is that of what is made, so in a stand-in it is the repeated row's.
	order.Prediction
	// Valid is false in filler and in a stand-in.
	Valid bool
	// Zeros says that the stages run on zeros, and no file is read.
	Zeros bool
	// StandsFor is the key of the utterance whose place a stand-in took. In other rows it is empty.
	StandsFor string

	// The rest is what making the row has found.

	// Tokens and UnknownTokens are summed over the texts whose ids the batch delivers.
	Tokens, UnknownTokens int
	// metSilence says that a stage left the row alone, since its audio or the drawn recording is all zeros.
	metSilence    bool
	badRecordings []batch.BadRow
	// notes are what its Python functions have to tell the user.
	notes []string
	// err is why the row could not be made. It is nil again once a stand-in has taken its place.
	err error
}

func (r *Row) note(note string) { r.notes = append(r.notes, pathname.Redact(note)) }

// declared reports whether the row reads a file that only its manifest vouches for.
func (r Row) declared() bool {
	return !r.Blank() && slices.ContainsFunc(r.Cells, func(cell order.Cell) bool { return cell.Source.Declared() })
}

// SecondsRead returns how much the row reads of its first column of audio, which under a chunk is not all.
func (r *Row) SecondsRead() float64 {
	var seconds float64
	first := slices.IndexFunc(r.Reads, func(read order.Read) bool { return read.Value != order.Absent && read.Rate > 0 })
	for _, read := range r.Reads[max(first, 0):] {
		if first >= 0 && read.Value == r.Reads[first].Value {
			seconds += read.Seconds()
		}
	}
	return seconds
}
