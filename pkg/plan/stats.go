package plan

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"math"
)

// Stats describe the steps of a [Schedule] from its first on, over all ranks.
// The cost of a batch is its rows × its longest length, with any quadratic term, except under [Packs].
type Stats struct {
	// Batches and Rows are those delivered, filler aside.
	Batches, Rows int
	// Filler counts the filler batches, and Split the batches gained by splitting.
	Filler, Split int
	// DroppedRows are those that [LastDrop] left out.
	DroppedRows int
	// UnbatchedRows are those that DropShort and MaxBatches left out.
	UnbatchedRows int
	// OmittedRows are those that [Items.Omit] removed.
	OmittedRows int
	// Length sums the lengths of the rows, and Padded those of the padded batches.
	Length, Padded uint64
	// Padding is the share of Padded that is not Length.
	Padding float64
	// Packs counts the packs, and Fill is the share of their places that Length takes. Both are 0 without [Packs].
	// A batch can have fewer packs than rows, and only Padded and Padding count the empty ones.
	Packs int
	Fill  float64
	// MeanSpread and MaxSpread tell how far the cheapest batch of a step falls
	// short of the dearest, as a share of it. The last optimizer step is not counted.
	MeanSpread, MaxSpread float64
	// Idle is the share of those steps' time in which ranks wait for the dearest batch.
	Idle float64
}

// LeftOut returns only the counts of what is dropped, unbatched and omitted, which need no pass over the rows.
func (s *Schedule) LeftOut() Stats {
	p := s.packing
	return Stats{
		DroppedRows:   countRows(s.dropped),
		UnbatchedRows: len(p.lengths) - countRows(p.batches) - p.omitted,
		OmittedRows:   p.omitted,
	}
}

// Stats goes through every row that remains.
func (s *Schedule) Stats() Stats {
	stats := s.LeftOut()
	stats.Split = s.split
	balancedSteps := s.steps - s.layout.Accumulate - s.first
	var spent, held uint64 // The cost of the batches, and what it would be if each were its step's dearest.
	for i := range s.steps - s.first {
		cheapest, dearest, sum := s.addStep(&stats, s.first+i)
		if i < balancedSteps {
			spread := shortfall(cheapest, dearest)
			stats.MeanSpread += spread / float64(balancedSteps)
			stats.MaxSpread = max(stats.MaxSpread, spread)
			spent, held = spent+sum, held+dearest*uint64(s.layout.WorldSize)
			stats.Idle = shortfall(spent, held)
		}
	}
	stats.Padding = shortfall(stats.Length, stats.Padded)
	if stats.Packs > 0 {
		stats.Fill = float64(stats.Length) / float64(stats.Packs*s.packing.packs.Length)
	}
	return stats
}

// addStep adds a step's batches to stats, and returns their costs. Filler has none.
func (s *Schedule) addStep(stats *Stats, step int) (cheapest, dearest, sum uint64) {
	cheapest = math.MaxUint64
	for rank := range s.layout.WorldSize {
		b, filler := s.at(rank, step)
		if filler {
			stats.Filler++
			continue
		}
		stats.addBatch(s.packing, b)
		cheapest, dearest, sum = min(cheapest, b.cost), max(dearest, b.cost), sum+b.cost
	}
	return cheapest, dearest, sum
}

func (s *Stats) addBatch(p *Packing, b span) {
	s.Batches++
	s.Rows += int(b.count)
	var longest uint64
	for _, item := range p.members(b) {
		length := uint64(p.trueLengths[item])
		s.Length, longest = s.Length+length, max(longest, length)
	}
	if p.packs.Length == 0 {
		s.Padded += uint64(b.count) * longest
		return
	}
	s.Padded += uint64(p.packs.Rows * p.packs.Length)
	for range p.batchOf(b).Bundles() {
		s.Packs++
	}
}

// shortfall is the share of whole that part lacks.
func shortfall(part, whole uint64) float64 {
	if whole == 0 {
		return 0
	}
	return float64(whole-part) / float64(whole)
}

// Digest identifies the batches that remain and their order. Layouts with the
// same WorldSize × Accumulate share it.
func (s *Schedule) Digest() string {
	taken := min((s.first-s.offset)*s.layout.WorldSize, len(s.batches))
	hash := sha256.New()
	out := bufio.NewWriter(hash)
	// Writing to a hash cannot fail.
	put := func(word uint32) { _, _ = out.Write(binary.LittleEndian.AppendUint32(out.AvailableBuffer(), word)) }
	put(Version)
	put(uint32(s.layout.stepBatches()))
	for _, b := range s.batches[taken:] {
		put(b.count)
		for _, item := range s.packing.members(b) {
			put(item)
		}
	}
	_ = out.Flush()
	return hex.EncodeToString(hash.Sum(nil))
}
