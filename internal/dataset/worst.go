package dataset

import (
	"iter"
	"slices"

	"github.com/speechfeed/speechfeed/internal/dataset/overview"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

// A paddedShape is that of a batch: its rows, and their most frames and tokens.
// attention is the sum of the squared lengths in its packs, and 0 if it has none.
type paddedShape struct{ rows, frames, tokens, attention float64 }

// memoryMeasures are the sizes that a model's memory may grow with. The last three are those of a transducer's joiner, of attention, and of attention in packs.
var memoryMeasures = []struct {
	name string
	of   func(paddedShape) float64
}{
	{"frames", func(p paddedShape) float64 { return p.rows * p.frames }},
	{"tokens", func(p paddedShape) float64 { return p.rows * p.tokens }},
	{"rows", func(p paddedShape) float64 { return p.rows }},
	{"rows_frames_tokens", func(p paddedShape) float64 { return p.rows * p.frames * p.tokens }},
	{"rows_frames_frames", func(p paddedShape) float64 { return p.rows * p.frames * p.frames }},
	{"packed_attention", func(p paddedShape) float64 { return p.attention }},
}

// findWorst returns the first of the largest batches by each measure, without its From. A measure that is 0 in all has no entry.
func findWorst(items *ItemList, batches iter.Seq2[overview.Place, plan.Batch]) []overview.Worst {
	worst, most := make([]overview.Worst, len(memoryMeasures)), make([]float64, len(memoryMeasures))
	for place, planned := range batches {
		shape := paddedShapeOf(items, planned)
		for i, measure := range memoryMeasures {
			if size := measure.of(shape); size > most[i] {
				most[i], worst[i] = size, overview.Worst{By: measure.name, Place: place}
			}
		}
	}
	return slices.DeleteFunc(worst, func(w overview.Worst) bool { return w.By == "" })
}

// paddedShapeOf passes over a skipped item, unless there is no stand-in and it is made from zeros at its own length.
func paddedShapeOf(items *ItemList, planned plan.Batch) paddedShape {
	_, hasStandIn := items.standIn(planned)
	m := items.measured
	tokens := m.tokens
	if m.roles.isChat {
		tokens = m.items.Labels // Memory grows with all of a chat's tokens, and not only those that bear loss.
	}
	var mostFrames, mostTokens uint32
	for _, item := range planned.Items {
		if hasStandIn && items.Skips(Item(item)) {
			continue
		}
		mostFrames = max(mostFrames, m.frames[item])
		if tokens != nil {
			mostTokens = max(mostTokens, tokens[item])
		}
	}
	shape := paddedShape{rows: float64(len(planned.Items)), frames: float64(mostFrames), tokens: float64(mostTokens)}
	if m.Job.Batch.Pack != nil {
		for _, item := range planned.Items {
			length := float64(m.items.Lengths[item])
			shape.attention += length * length
		}
	}
	return shape
}
