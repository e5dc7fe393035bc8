package dataset

import (
	"cmp"
	"slices"

	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/pkg/featurize"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

const (
	unbucketedReason = "that none of batch.buckets takes"
	tooDenseReason   = "above their bucket's max_tokens_per_second"
)

// filterPredicted returns why the filter refuses a row at its lengths after the stages, or "".
func (v *valueRoles) filterPredicted(r *featurize.Row) (reason string) {
	limits := &v.limits
	if v.frames != order.Absent {
		reason = limits.Frames.Refuses(float64(r.Values[v.frames].Length))
	}
	if !v.Job.Filter.AfterStages {
		return reason
	}
	audio := &r.Values[v.audio]
	seconds := float64(audio.Length) / float64(max(audio.Rate, 1))
	ticks := seconds * limits.TicksPerSecond
	reason = cmp.Or(reason, limits.Seconds.Refuses(seconds), limits.Ticks.Refuses(ticks), limits.Samples.Refuses(float64(audio.Length)))
	if reason == "" && v.tokens != order.Absent && ticks > 0 {
		reason = limits.TokensPerTick.Refuses(float64(r.Values[v.ownTokens].Length) / ticks)
	}
	return reason
}

// A bucketFilter finds the rows that a job's buckets leave out.
type bucketFilter struct {
	// rules is nil if they leave none out.
	rules *job.Batch
	// options has the buckets in samples or frames, at so many a second as only a predicted row tells.
	options plan.PackOptions
	rate    float64
}

func newBucketFilter(j *job.Job) bucketFilter {
	if j.Batch.LeavesOutUnbucketed() || slices.ContainsFunc(j.Batch.Buckets, func(b job.Bucket) bool { return b.MaxTokensPerSecond > 0 }) {
		return bucketFilter{rules: &j.Batch}
	}
	return bucketFilter{}
}

// refuses returns why a predicted row is left out, or "".
func (f *bucketFilter) refuses(roles *valueRoles, r *featurize.Row) (reason string) {
	if f.rules == nil {
		return ""
	}
	signal := &r.Values[roles.length]
	if rate := signal.StepsPerSecond(); f.options.Buckets == nil || f.rate != rate {
		f.options, f.rate = f.rules.PackOptions(false, rate), rate
	}
	var labels float64
	if roles.labels != order.Absent {
		labels, _ = roles.quantity(r, roles.labels) // appendItem reports the error.
	}
	bucket := f.options.BucketOf(uint32(signal.Length), uint32(labels))
	if bucket == len(f.rules.Buckets) {
		if f.rules.LeavesOutUnbucketed() {
			return unbucketedReason
		}
		return ""
	}
	if roles.labels == roles.tokens && roles.ownTokens != roles.tokens {
		labels = float64(r.Values[roles.ownTokens].Length)
	}
	if most := f.rules.Buckets[bucket].MaxTokensPerSecond; most > 0 && labels/(float64(signal.Length)/f.rate) > most {
		return tooDenseReason
	}
	return ""
}
