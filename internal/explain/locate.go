package explain

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/speechfeed/speechfeed/internal/dataset"
	"github.com/speechfeed/speechfeed/internal/dataset/overview"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

// Listing is one line of a manifest, and what an epoch does with it.
type Listing struct {
	// Origin names the manifest, the line and the key.
	Origin string
	Uses   []Use
	// Unused says why some or all of the utterance's turns give no valid row.
	Unused []string
}

// Use is a row of a batch.
type Use struct {
	overview.Place
	Row int
	// Skipped says that the skip list masks the row.
	Skipped bool
}

// Locate finds the utterances with a name, which is a key as [dataset.Match] tells. For an unknown key the error names the nearest ones.
func Locate(e *dataset.Epoch, name string) ([]Listing, error) {
	indexed := e.Dataset().Catalog()
	match, piece, err := e.Items().Match(name)
	if err != nil {
		return nil, err
	}
	var listings []Listing
	numbers := map[catalog.RowID]int{}
	for number, row := range match.Rows {
		numbers[row] = number
		listings = append(listings, Listing{Origin: indexed.Describe(row)})
	}
	if err := fillListings(e, numbers, piece, listings); err != nil {
		return nil, err
	}
	for row, number := range numbers {
		if l := &listings[number]; len(l.Uses)+len(l.Unused) == 0 {
			l.Unused = []string{e.Items().WhyNoItem(row, piece)}
		}
	}
	for _, i := range match.Unreadable {
		named := ": utterance " + strconv.Quote(indexed.UnreadableKey(i))
		manifest, reason, _ := strings.Cut(indexed.WhyUnreadable(i), named+": ")
		listings = append(listings, Listing{Origin: pathname.Redact(manifest) + named, Unused: []string{"unreadable: " + pathname.Redact(reason)}})
	}
	return listings, nil
}

// fillListings follows each item of the listed rows through the plan. numbers has each row's index in listings.
func fillListings(e *dataset.Epoch, numbers map[catalog.RowID]int, piece int, listings []Listing) error {
	// wanted is by row, and waiting by item: it marks those that have not yet been met in a batch.
	// A lookup in a map, for each of millions of items, would take most of the time.
	wanted, waiting := make([]bool, e.Dataset().Catalog().Len()), make([]bool, len(e.Items().Rows()))
	for row := range numbers {
		wanted[row] = true
	}
	for item, row := range e.Items().Rows() {
		waiting[item] = wanted[row] && (piece == dataset.AnyPiece || piece == e.Items().Piece(dataset.Item(item)))
	}
	listingOf := func(item dataset.Item) *Listing { return &listings[numbers[e.Items().Rows()[item]]] }
	for place, planned := range e.Batches(e.First(), e.Steps()) {
		for position, item := range dataset.ItemsOf(planned) {
			if planned.Filler || !waiting[item] {
				continue
			}
			row, err := deliveredRow(e, place, position)
			if err != nil {
				return err
			}
			l := listingOf(item)
			l.Uses, waiting[item] = append(l.Uses, Use{Place: place, Row: row, Skipped: e.Items().Skips(item)}), false
		}
	}
	for item, undelivered := range waiting {
		if undelivered {
			l := listingOf(dataset.Item(item))
			l.Unused = append(l.Unused, e.WhyUndelivered(dataset.Item(item)))
		}
	}
	return nil
}

// deliveredRow returns where batch.sort_rows puts the row at a position of a planned batch.
func deliveredRow(e *dataset.Epoch, place overview.Place, position int) (int, error) {
	p := e.Dataset().Program()
	if p.SortRows == order.Absent {
		return position, nil
	}
	o := e.Order(place.Rank, place.Step)
	rows, err := p.NewInput().Predict(&o)
	// The sort is stable and descending, so the rows before it are the longer ones, and the earlier of the equal ones.
	before := 0
	for i, row := range rows {
		if cmp.Or(cmp.Compare(rows[position].SortKey, row.SortKey), cmp.Compare(i, position)) < 0 {
			before++
		}
	}
	return before, err
}
