package dataset

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/speechfeed/speechfeed/internal/base/rng"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

// A pass of fewer rows, or with fewer batches of each size, would have much padding and many short batches.
const (
	leastPassRows    = 2048
	leastPassBatches = 16
)

// A mix takes a fixed number of rows from each source in every epoch. A source is an entry of the job's data.
//
// Each source has one shuffled ring of its rows, which never changes. An epoch takes the next stretch of that ring,
// and goes round more than once if the source is small. With 5 rows of which 3 are taken, epoch 0 gets those at the
// positions 0 1 2, epoch 1 gets 3 4 0, and epoch 2 gets 1 2 3. So the turns of a source's rows differ by at most 1,
// in an epoch and in a whole run, and any epoch can be listed without the earlier ones.
//
// A mix never changes once newMix has returned.
type mix struct {
	selected *selection
	sources  []mixSource
	// positions has, by selectedIndex, each row's position in its source's ring.
	positions []uint32
	// passes is how many an epoch's turn list has.
	passes int
	// meanLength is that of the selected rows, as the plan measures it, and at least 1.
	meanLength int
}

// A mixSource has so many selected rows, and gives so many turns to each epoch. Both are at least 1.
type mixSource struct{ rows, taken int }

// newMix returns nil unless the job trains on a mix.
func newMix(s *selection) (*mix, error) {
	if !s.Job.Mixes() || !s.Job.Training() {
		return nil, nil
	}
	if s.Job.Mix.Hours != nil && !s.roles.knowsSeconds() {
		return nil, errors.New("mix.hours: the data has no audio to count hours by: set filter.seconds_from to a column of seconds, or remove the key")
	}
	// The stages may change a length, and the filter then refuse it. One turn of each row tells what a source has.
	once, err := measure(s, repeatAll(s, 1), 0)
	if err != nil {
		return nil, err
	}
	m := &mix{selected: s, sources: make([]mixSource, len(s.Job.Data)), meanLength: meanOf(once.items.Lengths)}
	shards := m.shuffle()
	sizes := once.sizeBySource()
	targets, err := targetSizes(s, sizes, once.timeBySource)
	if err != nil {
		return nil, err
	}
	// total counts an epoch's turns, repeats those of the most repeated row, and visits the shards that they go through.
	var total, repeats, visits float64
	for i := range m.sources {
		source := &m.sources[i]
		taken := max(1, math.Round(targets[i]/sizes[i]*float64(source.rows)))
		total += taken
		if total > plan.MaxItems {
			return nil, fmt.Errorf("the mix has more than %d utterances in an epoch, which is the limit: lower mix.hours", plan.MaxItems)
		}
		source.taken = int(taken)
		repeats = max(repeats, math.Ceil(taken/float64(source.rows)))
		visits += taken * float64(shards[i]) / float64(source.rows)
	}
	// With a pass for each repeat, no batch holds a row twice. Under a window, a pass should also need
	// no more shards than are open at one time. Both give way where passes would be too small to pack well.
	passes := repeats
	if window := s.Job.Batch.ShardWindow; window > 0 {
		passes = max(passes, visits/float64(window))
	}
	m.passes = max(1, int(min(passes, total/float64(m.smallestPass()))))
	return m, nil
}

func meanOf(lengths []uint32) int {
	var sum int
	for _, length := range lengths {
		sum += int(length)
	}
	return max(1, sum/len(lengths))
}

// smallestPass returns the fewest rows that pack well. All the data will always do, as it does under cycle.
func (m *mix) smallestPass() int {
	s := m.selected
	rules := &s.Job.Batch
	oneOfEach := rules.Size
	for _, bucket := range rules.Buckets {
		oneOfEach += min(bucket.Size, plan.MaxItems)
	}
	for _, size := range rules.BucketSizes {
		oneOfEach += min(size, plan.MaxItems)
	}
	if rules.Pack != nil {
		oneOfEach = rules.Pack.Places() / m.meanLength
	}
	rows := max(leastPassRows, leastPassBatches*oneOfEach)
	if rules.ShardWindow > 0 {
		rows = max(rows, leastWindowRows)
	}
	return min(rows, len(s.rows))
}

// digest tells where the sources end, which the catalog's digest does not.
func (m *mix) digest() string {
	if m == nil {
		return ""
	}
	var sizes []byte
	for _, source := range m.sources {
		sizes = fmt.Appendf(sizes, " %d", source.rows)
	}
	return string(sizes)
}

// shuffle draws each source's ring, and counts its rows. Under a window it keeps a shard's rows together, and counts each source's shards.
func (m *mix) shuffle() (shardCounts []int) {
	s := m.selected
	rings := make([][]selectedIndex, len(m.sources))
	for nth, row := range s.rows {
		source := s.sourceOf(row)
		rings[source] = append(rings[source], selectedIndex(nth))
	}
	shards := s.shardsOf(s.rows, []int{0})
	m.positions, shardCounts = make([]uint32, len(s.rows)), make([]int, len(m.sources))
	for source, ring := range rings {
		random := rng.New(uint64(s.Job.Seed), rng.Hash("mix"), uint64(source))
		if shards == nil {
			rng.Shuffle(&random, ring)
		} else {
			shardCounts[source] = shuffleShards(&random, ring, shards)
		}
		m.sources[source].rows = len(ring)
		for position, nth := range ring {
			m.positions[nth] = uint32(position)
		}
	}
	return shardCounts
}

// shuffleShards puts rows into a drawn order of their shards, and returns how many those are.
func shuffleShards(random *rng.Stream, rows []selectedIndex, shards []uint32) int {
	var groups [][]selectedIndex
	numbers := numbering[uint32]{}
	for _, nth := range rows {
		number := int(numbers.of(shards[nth]))
		if number == len(groups) {
			groups = append(groups, nil)
		}
		groups[number] = append(groups[number], nth)
	}
	rng.Shuffle(random, groups)
	copy(rows, slices.Concat(groups...))
	return len(groups)
}

// draw lists an epoch's turns. Each source's stretch of its ring is cut into equal slices, one for each pass, so
// every pass has the mix's shares. Within a pass the turns keep the catalog's order, which is the quickest to measure.
func (m *mix) draw(epoch int) *turnList {
	s := m.selected
	eachTurn := func(visit func(pass int, nth selectedIndex, number int)) {
		for nth, row := range s.rows {
			source := m.sources[s.sourceOf(row)]
			// The epoch's stretch begins at start. The row lies offset turns into it, and again after each full round.
			start := epoch * source.taken % source.rows
			offset := (int(m.positions[nth]) + source.rows - start) % source.rows
			for number := 0; offset < source.taken; number, offset = number+1, offset+source.rows {
				visit(offset*m.passes/source.taken, selectedIndex(nth), number)
			}
		}
	}
	// This is a counting sort by pass: one round to size the passes, and one to fill them.
	turns := &turnList{starts: make([]turnIndex, m.passes+1)}
	eachTurn(func(pass int, _ selectedIndex, _ int) { turns.starts[pass+1]++ })
	for pass := range m.passes {
		turns.starts[pass+1] += turns.starts[pass]
	}
	turns.selected, turns.numbers = make([]selectedIndex, turns.size()), make([]uint32, turns.size())
	next := slices.Clone(turns.starts)
	eachTurn(func(pass int, nth selectedIndex, number int) {
		turns.selected[next[pass]], turns.numbers[next[pass]] = nth, uint32(number)
		next[pass]++
	})
	for _, source := range m.sources {
		turns.undrawn += max(0, source.rows-source.taken)
	}
	return turns
}

// sourcesOf returns the source of each row, or nil unless there is a mix of several.
func (m *mix) sourcesOf(rows []catalog.RowID) []uint32 {
	if m == nil || len(m.sources) == 1 {
		return nil
	}
	sources := make([]uint32, len(rows))
	for i, row := range rows {
		sources[i] = uint32(m.selected.sourceOf(row))
	}
	return sources
}
