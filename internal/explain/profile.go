package explain

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/speechfeed/speechfeed/internal/dataset"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
	"github.com/speechfeed/speechfeed/pkg/featurize"
)

// These bound a profile, whatever the corpus and the number of ranks.
const (
	profileBins    = 60
	profileSpans   = 120
	profileRanks   = 128
	profileSources = 9
)

// Profile is the course of an epoch's steps from First to Steps-1, filler aside.
type Profile struct {
	Epoch, First, Steps int
	// Unit is that of the length which the planner measures, and of all sums of lengths here.
	Unit       string
	Histograms []*Histogram
	// Spans divide the steps evenly.
	Spans []Span
	// Ranks has the mean padded length, over the epoch, of each run of ranks.
	Ranks []float64
	// Sources names the manifests. The last may stand for all the smaller ones.
	Sources []string
}

// Span sums some steps over all ranks.
type Span struct {
	Steps, Batches, Rows float64
	// Length sums the rows' own lengths, and Padded the longest of each row's batch.
	Length, Padded float64
	// Smallest and Largest sum each step's least and greatest padded batch.
	Smallest, Largest float64
	// Sources divide Length among those of the profile.
	Sources []float64
}

// Histogram counts rows by one of their sizes, in equal bins from 0 to End.
type Histogram struct {
	Unit string
	// Whole is false where sizes have fractions.
	Whole             bool
	End               float64
	Least, Mean, Most float64
	Counts            []float64

	// sizes has each item's, and latest those of the last batch that was added.
	sizes, latest []uint32
	// scale turns a size into the unit.
	scale float64
	// width is that of a bin, before scaling.
	width uint32
}

// NewProfile goes through the whole epoch's plan.
func NewProfile(e *dataset.Epoch) *Profile {
	steps, ranks := e.Steps()-e.First(), e.Layout().WorldSize
	p := &Profile{Epoch: e.Start().Epoch, First: e.First(), Steps: e.Steps(), Histograms: histograms(e)}
	p.Unit, p.Spans, p.Ranks = p.Histograms[0].Unit, make([]Span, min(steps, profileSpans)), make([]float64, min(ranks, profileRanks))
	var sourceOf []uint8
	p.Sources, sourceOf = largestSources(e)
	for i := range p.Spans {
		p.Spans[i].Sources = make([]float64, len(p.Sources))
	}
	loads, rows := make([]float64, ranks), 0.0
	for i := range steps {
		span := &p.Spans[i*len(p.Spans)/steps]
		before := span.Rows
		p.addStep(e, span, p.First+i, sourceOf, loads)
		rows += span.Rows - before
	}
	for i := range p.Ranks {
		run := loads[i*ranks/len(p.Ranks) : (i+1)*ranks/len(p.Ranks)]
		for _, load := range run {
			p.Ranks[i] += load / float64(len(run))
		}
	}
	for _, h := range p.Histograms {
		h.Least, h.Mean, h.Most = h.Least*h.scale, h.Mean/max(rows, 1)*h.scale, h.Most*h.scale
	}
	return p
}

// addStep adds one step's batches to its span, to the histograms, and to the padded length that loads has for each rank.
func (p *Profile) addStep(e *dataset.Epoch, span *Span, step int, sourceOf []uint8, loads []float64) {
	smallest, largest, scale := math.Inf(1), 0.0, p.Histograms[0].scale
	for place, planned := range e.Batches(step, step+1) {
		if planned.Filler {
			smallest = 0
			continue
		}
		for _, h := range p.Histograms {
			h.add(planned.Items)
		}
		var longest, sum float64
		for i, item := range planned.Items {
			length := float64(p.Histograms[0].latest[i]) * scale
			longest, sum = max(longest, length), sum+length
			span.Length += length
			span.Sources[sourceOf[item]] += length
		}
		rows := float64(len(planned.Items))
		padded, load := rows*longest, rows*longest
		if pack := e.Dataset().Program().Job.Batch.Pack; pack != nil {
			padded, load = float64(pack.Places()), sum
		}
		span.Batches, span.Rows, span.Padded = span.Batches+1, span.Rows+rows, span.Padded+padded
		loads[place.Rank] += load
		smallest, largest = min(smallest, load), max(largest, load)
	}
	span.Steps, span.Smallest, span.Largest = span.Steps+1, span.Smallest+smallest, span.Largest+largest
}

// histograms returns that of the planner's length, and then those of the frames and tokens if they differ from it.
func histograms(e *dataset.Epoch) []*Histogram {
	p := e.Dataset().Program()
	planned, frames, tokens := e.Items().Sizes()
	length := &Histogram{Unit: "frames", scale: 1, sizes: planned.ByItem}
	switch value, rate := p.Values[planned.Value], planned.Rate; {
	case value.Kind.Spelled():
		length.Unit, length.scale = value.Name, 1/cmp.Or(p.Job.Batch.LengthScale, 1)
	case value.Kind == featurize.Audio && rate > 0:
		length.Unit, length.scale = "seconds", 1/float64(rate)
	case value.Kind != featurize.Frames:
		length.Unit = value.Name
	}
	all := []*Histogram{length}
	if frames.Value != planned.Value && p.Values[frames.Value].Kind != featurize.Audio {
		all = append(all, &Histogram{Unit: "frames", scale: 1, sizes: frames.ByItem})
	}
	if tokens.Value != order.Absent && tokens.Value != planned.Value {
		unit := "tokens"
		if chat, isChat := p.Pipeline.Chat(); isChat && p.Pipeline.Counted(chat) == tokens.Value {
			unit = "labels that bear loss"
		}
		all = append(all, &Histogram{Unit: unit, scale: 1, sizes: tokens.ByItem})
	}
	for _, h := range all {
		most := slices.Max(h.sizes)
		h.width = most/profileBins + 1
		h.Counts, h.Least, h.Whole = make([]float64, most/h.width+1), float64(most), h.scale == 1
		h.End = float64(len(h.Counts)) * float64(h.width) * h.scale
	}
	return all
}

// add counts a batch. Least, Mean and Most stay unscaled, and Mean a sum, until [NewProfile] finishes them.
func (h *Histogram) add(items []uint32) {
	// Fetching the sizes in a loop of its own lets the cache misses overlap.
	h.latest = h.latest[:0]
	for _, item := range items {
		h.latest = append(h.latest, h.sizes[item])
	}
	for _, size := range h.latest {
		h.Counts[size/h.width]++
		h.Mean += float64(size)
	}
	h.Least, h.Most = min(h.Least, float64(slices.Min(h.latest))), max(h.Most, float64(slices.Max(h.latest)))
}

// largestSources names the manifests, longest first, and gives each item's place among them.
func largestSources(e *dataset.Epoch) (names []string, sourceOf []uint8) {
	indexed := e.Dataset().Catalog()
	planned, _, _ := e.Items().Sizes()
	lengths, longestFirst := make([]uint64, len(indexed.Manifests)), make([]int, len(indexed.Manifests))
	for item, row := range e.Items().Rows() {
		lengths[indexed.Origin(row).Manifest] += uint64(planned.ByItem[item])
	}
	for i := range longestFirst {
		longestFirst[i] = i
	}
	slices.SortStableFunc(longestFirst, func(a, b int) int { return cmp.Compare(lengths[b], lengths[a]) })
	places := make([]uint8, len(longestFirst))
	for place, manifest := range longestFirst {
		places[manifest] = uint8(min(place, profileSources-1))
		if place < profileSources {
			names = append(names, pathname.Redact(indexed.Manifests[manifest]))
		}
	}
	if len(longestFirst) > profileSources {
		names[profileSources-1] = fmt.Sprintf("%d other sources", len(longestFirst)-profileSources+1)
	}
	sourceOf = make([]uint8, len(e.Items().Rows()))
	for item, row := range e.Items().Rows() {
		sourceOf[item] = places[indexed.Origin(row).Manifest]
	}
	return names, sourceOf
}
