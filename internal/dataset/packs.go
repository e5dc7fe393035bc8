package dataset

import (
	"errors"
	"fmt"
	"math"

	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/pkg/featurize"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

// errEmptyExample leaves out an example that would have no place in its pack.
var errEmptyExample = &featurize.Unusable{Reason: "without any token to pack"}

// findPackedAudio lists the audio that batch.pack.max_seconds sums: all that the job reads.
func (v *valueRoles) findPackedAudio() error {
	if !v.Job.Batch.Pack.BoundsAudio() {
		return nil
	}
	for _, index := range v.Supplied {
		if v.Values[index].Kind == featurize.Audio {
			v.packedAudio = append(v.packedAudio, index)
		}
	}
	if v.packedAudio == nil {
		return strict.At(errors.New("the job reads no audio: remove it"), "batch", "pack", "max_seconds")
	}
	return nil
}

// packedAudioOf returns a predicted row's audio in units of [job.PackAudioRate], rounded up so that the bound holds.
func (v *valueRoles) packedAudioOf(r *featurize.Row) uint32 {
	var sum int
	for _, index := range v.packedAudio {
		eachShape(&r.Values[index], func(shape *featurize.Shape) {
			sum += (shape.Length*job.PackAudioRate + shape.Rate - 1) / shape.Rate
		})
	}
	return uint32(min(sum, math.MaxUint32))
}

// packSizes counts the items in each pack of a batch. It is nil unless the job packs.
func (u *utterances) packSizes(planned plan.Batch) (sizes []int) {
	if u.Job.Batch.Pack == nil {
		return nil
	}
	for pack := range planned.Bundles() {
		sizes = append(sizes, len(pack))
	}
	return sizes
}

// explainOversizeOfPack is explainOversize for a job that packs.
func explainOversizeOfPack(e *plan.OversizeError) string {
	if e.Budget == plan.BudgetPackAudio {
		return fmt.Sprintf("it has %.6g s of audio after the stages, but a batch holds %.6g s: raise batch.pack.max_seconds, or leave it out with a filter",
			float64(e.Needs)/job.PackAudioRate, float64(e.Limit)/job.PackAudioRate)
	}
	return fmt.Sprintf("it has %d tokens, but a pack holds %d: raise batch.pack.tokens, or set filter.max_tokens to leave it out", e.Needs, e.Limit)
}
