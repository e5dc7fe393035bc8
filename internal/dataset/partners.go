package dataset

import (
	"cmp"
	"math"
	"slices"

	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/pkg/featurize"
)

// partners has an entry for each stage that draws another row, in the order of the stages.
type partners []*partnerPool

// A partnerPool is the rows that one stage draws from: those of the selection that have the columns it compares.
//
// They are sorted by the column that must be equal, and within that by the one that must differ. So a row's candidates
// are its outer run less its inner run, and a draw is a number below their count. It never changes once it is made.
type partnerPool struct {
	featurize.Partner
	utterances *utterances
	// number is its place among the pipeline's partners.
	number int

	rows []catalog.RowID
	// places has each catalog row's index in rows, or notInPool.
	places []uint32
	// outerStarts and innerStarts have the index at which each run begins, and then the end of the last.
	// Without a column that must differ, innerStarts is nil, and each row is an inner run of its own.
	outerStarts, innerStarts []uint32
	// longest has the row of each outer run with the longest audio.
	longest []catalog.RowID
}

const notInPool = math.MaxUint32

// newPartners takes the rows that the filter keeps. The skip list does not count, since it must change no other batch.
func newPartners(u *utterances, selected []catalog.RowID) (all partners) {
	for number, wanted := range u.Pipeline.Partners() {
		pool := &partnerPool{Partner: wanted, utterances: u, number: number}
		pool.fill(selected)
		all = append(all, pool)
	}
	return all
}

func (p *partnerPool) fill(selected []catalog.RowID) {
	type sorted struct {
		same, other uint32
		row         catalog.RowID
	}
	same, other := p.numbersIn(p.Same), p.numbersIn(p.Other)
	rows := make([]sorted, 0, len(selected))
	for _, row := range selected {
		if entry := (sorted{same(row), other(row), row}); entry.same != notInPool && entry.other != notInPool {
			rows = append(rows, entry)
		}
	}
	slices.SortFunc(rows, func(a, b sorted) int {
		return cmp.Or(cmp.Compare(a.same, b.same), cmp.Compare(a.other, b.other), cmp.Compare(a.row, b.row))
	})
	indexed, audio := p.utterances.catalog, catalog.ColumnID(p.Values[0].Input)
	p.rows, p.places = make([]catalog.RowID, len(rows)), slices.Repeat([]uint32{notInPool}, indexed.Len())
	for i, entry := range rows {
		p.rows[i], p.places[entry.row] = entry.row, uint32(i)
		beginsOuter := i == 0 || entry.same != rows[i-1].same
		if beginsOuter {
			p.outerStarts, p.longest = append(p.outerStarts, uint32(i)), append(p.longest, entry.row)
		}
		if p.Other != featurize.NoColumn && (beginsOuter || entry.other != rows[i-1].other) {
			p.innerStarts = append(p.innerStarts, uint32(i))
		}
		if longest := &p.longest[len(p.longest)-1]; indexed.Extent(audio, entry.row).Seconds() > indexed.Extent(audio, *longest).Seconds() {
			*longest = entry.row
		}
	}
	p.outerStarts = append(p.outerStarts, uint32(len(rows)))
	if p.innerStarts != nil {
		p.innerStarts = append(p.innerStarts, uint32(len(rows)))
	}
}

// numbersIn returns a function that numbers a column's texts in order of appearance. An empty text says nothing, and gives notInPool.
func (p *partnerPool) numbersIn(column int) func(catalog.RowID) uint32 {
	numbers := numbering[string]{"": notInPool}
	return func(row catalog.RowID) uint32 {
		if column == featurize.NoColumn {
			return 0
		}
		text, _ := p.utterances.catalog.Text(catalog.ColumnID(column), row)
		return numbers.of(text)
	}
}

// runOf returns the number of the run that holds a place.
func runOf(starts []uint32, place uint32) int {
	after, _ := slices.BinarySearch(starts, place+1)
	return after - 1
}

// draw returns the partner of a row, whose draws r addresses.
func (p *partnerPool) draw(r *featurize.Row, row catalog.RowID) (partner catalog.RowID, found bool) {
	place := p.places[row]
	if place == notInPool {
		return 0, false
	}
	outer, innerStart, innerEnd := runOf(p.outerStarts, place), place, place+1
	if p.innerStarts != nil {
		inner := runOf(p.innerStarts, place)
		innerStart, innerEnd = p.innerStarts[inner], p.innerStarts[inner+1]
	}
	candidates := p.outerStarts[outer+1] - p.outerStarts[outer] - (innerEnd - innerStart)
	if candidates == 0 || r.Longest {
		return p.longest[outer], candidates > 0
	}
	drawn := p.outerStarts[outer] + uint32(p.utterances.Pipeline.PickPartner(r, p.number, int(candidates)))
	if drawn >= innerStart {
		drawn += innerEnd - innerStart
	}
	return p.rows[drawn], true
}

// text returns a partner's key, or its text in a column.
func (p *partnerPool) text(taken featurize.PartnerValue, partner catalog.RowID) string {
	if taken.Input == featurize.NoColumn {
		return p.utterances.catalog.Key(partner)
	}
	text, _ := p.utterances.catalog.Text(catalog.ColumnID(taken.Input), partner)
	return text
}
