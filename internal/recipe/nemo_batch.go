package recipe

import (
	"math"

	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

const nemoMaxSeconds = 1e6

func (t *nemoTranslation) setBatch() {
	b := &t.Batch
	// A row that is over the budget goes alone in NeMo too.
	b.AllowOversize = true
	t.setBuckets()
	if b.Buckets == nil {
		t.setLimits()
	}
	bySimilarLength := valueOf(t.section, "use_bucketing", false) || t.section.Get("bucket_duration_bins").IsSet()
	if !bySimilarLength {
		b.Sort = job.SortNone
	}
	if !t.Training() {
		return
	}
	// NeMo draws the source of each row, and the bucket of each batch, even if it does not shuffle.
	b.Shuffle = new(t.inTraining("shuffle") || t.Mixes())
	b.ShuffleBatches = bySimilarLength && !*b.Shuffle
	if t.inTraining("drop_last") {
		// After a sort, a short batch would hold the shortest rows in every epoch. Only a size alone is safe from that.
		if b.Buckets != nil {
			b.Sort = job.SortNone
		}
		b.Last, b.DropShort = plan.LastDrop, b.Sort == job.SortNone || b.MaxSeconds == 0
	}
}

func (t *nemoTranslation) setLimits() {
	b := &t.Batch
	b.Size = numberWithin(t.section, "batch_size", 0, 1, plan.MaxItems)
	b.MaxSeconds = numberWithin(t.section, "batch_duration", 0, 1e-3, nemoMaxSeconds)
	if b.MaxSeconds > 0 {
		b.QuadraticSeconds = numberWithin(t.section, "quadratic_duration", 0, 1e-3, nemoMaxSeconds)
	}
	if b.Size == 0 && b.MaxSeconds == 0 {
		t.section.Failf("nothing limits a batch: set batch_size, batch_duration or bucket_batch_size")
	}
}

// setBuckets leaves the job without buckets unless they have sizes. Bins alone only put similar lengths together.
func (t *nemoTranslation) setBuckets() {
	sizes, rates := t.section.Get("bucket_batch_size"), t.section.Get("max_tps")
	if !sizes.IsSet() {
		if rates.IsList() {
			rates.Failf("a list has a bound for each bin, so it needs bucket_batch_size")
		}
		return
	}
	bins := t.section.Get("bucket_duration_bins").Items()
	var rows []int
	var mostPerSecond []float64
	sizes.Decode(&rows)
	if rates.IsList() {
		rates.Decode(&mostPerSecond)
	}
	switch {
	case len(rows) != len(bins) || len(bins) == 0:
		sizes.Failf("it has %d sizes, but bucket_duration_bins has %d bins: give each bin one", len(rows), len(bins))
		return
	case rates.IsList() && len(mostPerSecond) != len(bins):
		rates.Failf("it has %d bounds, but bucket_duration_bins has %d bins: give each bin one, or all of them a single number", len(mostPerSecond), len(bins))
		return
	}
	t.Batch.BucketRule = plan.BucketFirst
	for i, bin := range bins {
		bucket := job.Bucket{Size: rows[i]}
		switch bounds := bin.Items(); len(bounds) {
		case 2:
			bounds[1].Decode(&bucket.MaxTokens)
			if t.Text == nil {
				bin.Failf("it bounds tokens, but the model has no tokenizer: set tokenizer, or give each bin only its seconds")
			}
			if valueOf(t.section, "bucketing_2d_strict_mode", true) {
				t.Batch.BucketRule = plan.BucketStrict
			}
			fallthrough
		case 1:
			bounds[0].Decode(&bucket.MaxSeconds)
		default:
			bin.Failf("a bin is its seconds, or [seconds, tokens]")
		}
		bucket.MaxSeconds = min(bucket.MaxSeconds, nemoMaxSeconds)
		if rates.IsList() && !math.IsInf(mostPerSecond[i], 1) && mostPerSecond[i] != nemoNoBound {
			bucket.MaxTokensPerSecond = mostPerSecond[i]
		}
		t.Batch.Buckets = append(t.Batch.Buckets, bucket)
	}
}
