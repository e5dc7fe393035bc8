package plan

import "sort"

// endWith takes the dealt batches and evens out their last optimizer step.
func (s *Schedule) endWith(batches []span, last Last) {
	size := s.layout.stepBatches()
	whole := len(batches) - len(batches)%size
	short := batches[whole:]
	s.batches = batches
	switch {
	case len(short) == 0:
	case last == LastDrop:
		s.batches, s.dropped = batches[:whole], short
	case last == LastFill:
		s.filler = s.packing.shortestRow(short)
	default:
		s.filler = s.packing.shortestRow(short)
		pieces := s.packing.split(short, size)
		s.split = len(pieces) - len(short)
		s.batches = append(batches[:whole], pieces...)
	}
}

// shortestRow is the cheapest batch to use as filler.
func (p *Packing) shortestRow(batches []span) span {
	shortest := p.measure(int(batches[0].start), 1)
	for _, b := range batches {
		for i := range int(b.count) {
			if row := p.measure(int(b.start)+i, 1); row.cost < shortest.cost {
				shortest = row
			}
		}
	}
	return shortest
}

// A divisible is a batch as split sees it.
type divisible struct {
	// edges has the row at which each bundle starts, and then the batch's end.
	edges []int
	// dearest is the cost of the dearest bundle.
	dearest int
}

func (d divisible) bundles() int { return len(d.edges) - 1 }

func (p *Packing) divisibleOf(b span) divisible {
	d := divisible{edges: []int{int(b.start)}}
	for bundle := range p.batchOf(b).Bundles() {
		start := d.edges[d.bundles()]
		d.edges = append(d.edges, start+len(bundle))
		d.dearest = max(d.dearest, int(p.measure(start, len(bundle)).cost))
	}
	return d
}

// split divides batches into the wanted number, or into single bundles if those
// are fewer. The rows keep their order.
func (p *Packing) split(batches []span, wanted int) []span {
	wholes := make([]divisible, len(batches))
	for i, b := range batches {
		wholes[i] = p.divisibleOf(b)
	}
	var pieces []span
	for i, count := range sharePieces(wholes, wanted) {
		edges, bundles := wholes[i].edges, wholes[i].bundles()
		for piece := range count {
			from, to := edges[piece*bundles/count], edges[(piece+1)*bundles/count]
			pieces = append(pieces, p.measure(from, to-from))
		}
	}
	return pieces
}

// sharePieces says into how many pieces each batch goes, so that they number
// wanted, if there are bundles enough, and the dearest is as cheap as can be.
func sharePieces(batches []divisible, wanted int) []int {
	// A batch of empty rows must split too, so every bundle costs at least 1.
	piecesUnder := func(b divisible, limit int) int {
		return ceilDiv(b.bundles(), max(1, limit/max(b.dearest, 1)))
	}
	var bundles, dearest int
	for _, b := range batches {
		bundles, dearest = bundles+b.bundles(), max(dearest, b.bundles()*b.dearest)
	}
	wanted = min(wanted, bundles)
	// limit is the lowest cost of a piece at which there are no more pieces than wanted.
	limit := sort.Search(max(dearest, bundles), func(limit int) bool {
		total := 0
		for _, b := range batches {
			total += piecesUnder(b, limit)
		}
		return total <= wanted
	})
	counts := make([]int, len(batches))
	for i, b := range batches {
		counts[i] = piecesUnder(b, limit)
		wanted -= counts[i]
	}
	// The next lower limit needs too many pieces, so it has room for the rest.
	for i, b := range batches {
		extra := min(wanted, piecesUnder(b, limit-1)-counts[i])
		counts[i] += extra
		wanted -= extra
	}
	return counts
}
