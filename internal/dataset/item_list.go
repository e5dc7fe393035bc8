package dataset

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/speechfeed/speechfeed/internal/base/plural"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
	"github.com/speechfeed/speechfeed/pkg/featurize"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

// An Item is one turn of a row in an epoch, as an index into the epoch's [ItemList].
type Item uint32

// ItemsOf goes through a planned batch, and yields each item with its position.
func ItemsOf(planned plan.Batch) iter.Seq2[int, Item] {
	return func(yield func(int, Item) bool) {
		for position, item := range planned.Items {
			if !yield(position, Item(item)) {
				return
			}
		}
	}
}

// An ItemList is all that an epoch takes of the data, before it is packed into batches. So it is
// the same for any number of ranks, and wherever the epoch resumes. It is safe for concurrent use.
type ItemList struct {
	// epoch may differ from that of measured, which serves all epochs if their lengths are the same.
	epoch    int
	measured *measurement
	skipped  skipList
	// mix is nil unless the job trains on weighted sources.
	mix *mix
}

// Rows returns the catalog row of each [Item]. The caller must not change it.
func (l *ItemList) Rows() []catalog.RowID { return l.measured.rows }

// Occurrence tells an item from the others of the epoch that have its key.
func (l *ItemList) Occurrence(item Item) int {
	return l.measured.occurrence(l.measured.rows[item], l.measured.turnNumber(item))
}

// Piece returns which of its row's windows or chunks an item is.
func (l *ItemList) Piece(item Item) int { return pieceAt(l.measured.pieces, item) }

// Skips reports whether an item is on the skip list, or has drawn a partner that is.
func (l *ItemList) Skips(item Item) bool {
	if len(l.skipped.rows) == 0 {
		return false
	}
	m, row := l.measured, l.measured.rows[item]
	return l.skipped.rows[row] || slices.ContainsFunc(m.partners, func(pool *partnerPool) bool {
		var r featurize.Row
		m.Address(&r, m.catalog.Key(row), l.epoch, l.Occurrence(item), l.Piece(item))
		partner, _ := pool.draw(&r, row)
		return l.skipped.rows[partner]
	})
}

// standIn returns the item to repeat in the place of a batch's skipped ones. It is the
// shortest of the others, so that the padded batch does not grow. There may be none,
// and a job that skips nothing is spared the search. In a pack, only an item's own length is sure to fit.
func (l *ItemList) standIn(planned plan.Batch) (shortest Item, found bool) {
	if len(l.skipped.rows) == 0 || l.measured.Job.Batch.Pack != nil {
		return 0, false
	}
	lengths := l.measured.items.Lengths
	for _, item := range ItemsOf(planned) {
		if !l.Skips(item) && (!found || lengths[item] < lengths[shortest]) {
			shortest, found = item, true
		}
	}
	return shortest, found
}

// Seconds returns the stored audio that the items use.
func (l *ItemList) Seconds() float64 { return l.measured.seconds }

// Sizes is the length of one value in each item. The caller must not change it.
type Sizes struct {
	// Value is an index into the program's values. It may be absent, and then there are no sizes.
	Value int
	// Rate is the value's samples a second, or 0.
	Rate   int
	ByItem []uint32
}

// Sizes returns what the plan measures, and what a step's totals count as frames and as tokens.
func (l *ItemList) Sizes() (length, frames, tokens Sizes) {
	m := l.measured
	of := func(value int, byItem []uint32) Sizes {
		if value == order.Absent {
			return Sizes{Value: value}
		}
		return Sizes{Value: value, Rate: m.shapeCheck.rateOf(value), ByItem: byItem}
	}
	return of(m.roles.length, m.items.Lengths), of(m.roles.totalled.Frames, m.frames), of(m.roles.totalled.Tokens, m.tokens)
}

// MixedSource is what one entry of a job's data gives to an epoch of a mix.
type MixedSource struct {
	// Rows counts its selected utterances, and Taken their turns in the epoch.
	Rows, Taken int
	// Time is that of the turns after the stages: in seconds if InSeconds, and else in frames.
	Time      float64
	InSeconds bool
}

// Mix has an entry for each of the job's data, or none unless the job trains on weighted sources.
func (l *ItemList) Mix() (sources []MixedSource) {
	if l.mix == nil {
		return nil
	}
	for i, source := range l.mix.sources {
		sources = append(sources, MixedSource{
			Rows: source.rows, Taken: source.taken, Time: l.measured.timeBySource[i], InSeconds: l.measured.roles.knowsSeconds(),
		})
	}
	return sources
}

// AnyPiece stands for all windows of a row.
const AnyPiece = -1

// Match returns the utterances that a name stands for. If there are none, the error names the nearest keys.
// For the key of a window it returns that window's number, and otherwise AnyPiece.
func (l *ItemList) Match(name string) (match Match, piece int, err error) {
	match, err = matchName(l.measured.catalog, name)
	key, number, _ := strings.CutLast(name, "-")
	piece, notNumber := strconv.Atoi(number)
	if err == nil || notNumber != nil || key+l.measured.Pipeline.PieceSuffix(piece) != name {
		return match, AnyPiece, err
	}
	if ofRecording, unknown := matchName(l.measured.catalog, key); unknown == nil {
		return ofRecording, piece, nil
	}
	return match, AnyPiece, err
}

// Find returns the first turn of the utterance with a name, which is a key as [Match] tells. The error says why
// it has none that is delivered, or that different utterances have the name. Find does not look at the plan,
// so it does return a turn that is lost with its batch, as in a dropped last step.
func (l *ItemList) Find(name string) (Item, error) {
	indexed := l.measured.catalog
	match, piece, err := l.Match(name)
	if err == nil {
		err = match.requireOneUtterance(indexed)
	}
	if err != nil {
		return 0, pathname.Redacted(err)
	}
	if len(match.Rows) == 0 {
		return 0, errors.New(pathname.Redact(strings.Clone(indexed.WhyUnreadable(match.Unreadable[0]))))
	}
	first := -1
	for item := 0; item < len(l.measured.rows) && first < 0; item++ {
		if slices.Contains(match.Rows, l.measured.rows[item]) && (piece == AnyPiece || piece == l.Piece(Item(item))) {
			first = item
		}
	}
	var why string
	switch {
	case first < 0:
		why = l.WhyNoItem(match.Rows[0], piece)
	case l.Skips(Item(first)):
		why = "it is on the job's skip list" + l.orItsPartner()
	case l.measured.omits(Item(first)):
		why = omittedReason
	default:
		return Item(first), nil
	}
	return 0, fmt.Errorf("%s is left out of epoch %d: %s", indexed.Describe(match.Rows[0]), l.epoch, why)
}

func (l *ItemList) orItsPartner() string {
	if l.measured.partners == nil {
		return ""
	}
	return ", or its partner is"
}

// WhyNoItem says why the list has no item of a row, or of one window of it.
//
// Planning keeps only a count for each reason, since the rows may be millions. So
// this takes the row through a selection and a measurement of its own, and sees which refuses it.
func (l *ItemList) WhyNoItem(row catalog.RowID, piece int) string {
	if piece != AnyPiece && slices.Contains(l.measured.rows, row) {
		return fmt.Sprintf("it has no window %d there", piece)
	}
	u := l.measured.utterances
	c, selected, measured := newCursor(u), newSelection(u), newMeasurement(u, l.epoch, itemColumns{})
	selected.ctcFrames = reserveIf[uint32](u.Job.Filter.CTC != nil, 1)
	c.setSources(row)
	c.setTexts(turn{row: row, epoch: l.epoch})
	storedSeconds, _ := u.storedSeconds(c.Row, row) // If that fails, so does the next line.
	err := selected.add(c.Row, row, true)
	if err == nil && len(selected.rows) > 0 {
		c.setPartners(l.measured.partners, row)
		_, err = measured.add(c.Row, selected, 0)
	}
	switch refusals := slices.Concat(selected.leftOut, measured.leftOut); {
	case err != nil:
		return pathname.Redact(err.Error())
	case len(selected.faults) > 0:
		return "unreadable: " + pathname.Redact(selected.faults[0].Reason)
	case len(refusals) > 0:
		return refusals[0].Reason + describeSizes(c, storedSeconds)
	default:
		return "not drawn by the mix, which comes round to it in another epoch"
	}
}

// describeSizes gives, in brackets, those sizes of the cursor's row that have been predicted so far.
func describeSizes(c *cursor, storedSeconds float64) string {
	var sizes []string
	if storedSeconds > 0 {
		sizes = append(sizes, fmt.Sprintf("%.6g s as stored", storedSeconds))
	}
	add := func(value int, unit string) {
		if value != order.Absent && c.Values[value].Length > 0 {
			sizes = append(sizes, plural.Count(c.Values[value].Length, unit))
		}
	}
	add(c.utterances.roles.frames, "frame")
	add(c.utterances.roles.tokens, "token")
	if sizes == nil {
		return ""
	}
	return " (" + strings.Join(sizes, ", ") + ")"
}
