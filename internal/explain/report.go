// Package explain works out what the commands plan, inspect and stats tell of an epoch.
//
// [NewReport], [NewProfile] and [Locate] go through the plan, and read no audio.
// [Inspect], [InspectUtterance] and [Stats] make batches, with the maker that they are given and by
// the path that every batch takes. All take an epoch of an open dataset, and
// change nothing. Package page draws their results.
package explain

import (
	"math"

	"github.com/speechfeed/speechfeed/internal/dataset"
	"github.com/speechfeed/speechfeed/internal/dataset/overview"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/maker"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

// Report describes an epoch without making it. Its JSON keys are those of `speechfeed plan --json`.
type Report struct {
	// Utterances counts the rows that are delivered, filler aside.
	Utterances int `json:"utterances"`
	// Steps counts the batches that each rank takes.
	Steps         int `json:"steps"`
	WorldSize     int `json:"world_size"`
	Batches       int `json:"batches"`
	FillerBatches int `json:"filler_batches"`
	// SplitBatches are those of Batches that were gained by dividing the last step's.
	SplitBatches int `json:"split_batches"`
	// Hours is the stored audio of the utterances that were planned.
	Hours float64 `json:"hours"`
	// Padding is the share of the batches' padded lengths that is padding.
	Padding float64 `json:"padding"`
	// Packs counts the rows of packed batches that hold something, and Fill is the share of their places that tokens take.
	Packs int     `json:"packs,omitempty"`
	Fill  float64 `json:"fill,omitempty"`
	// RankSpread is the mean share by which a step's smallest batch falls short of its largest.
	RankSpread float64 `json:"rank_spread"`
	// BatchBytes is the mean size of a batch on the wire, from a sample of steps.
	BatchBytes int                `json:"batch_bytes"`
	LeftOut    []overview.LeftOut `json:"left_out"`
	Unreadable []string           `json:"unreadable"`
	Unknown    []UnknownShare     `json:"unknown_tokens"`
	// Mix is empty unless the job weighs its sources.
	Mix []SourceShare `json:"mix,omitempty"`
	// Tables has the symbols of each table: auto, in the order of their ids, by the name of the value that holds those.
	Tables     map[string][]string `json:"tables,omitempty"`
	PlanDigest string              `json:"plan_digest"`
	Requests   Requests            `json:"requests_per_step"`
	overview.Summary
}

// UnknownShare is the share of a manifest's tokens that the vocabulary lacks.
type UnknownShare struct {
	Manifest string  `json:"manifest"`
	Share    float64 `json:"share"`
}

// SourceShare is what one entry of a job's data gives to an epoch of a mix.
type SourceShare struct {
	Manifest string `json:"manifest"`
	// Share is that of the time after the stages, or of the rows if the job mixes by those. Hours is 0 where the data tells no seconds.
	Share float64 `json:"share"`
	Hours float64 `json:"hours"`
	// Repeats is how often each of its utterances comes, on average.
	Repeats float64 `json:"repeats"`
}

// sampledSteps is how many batches, spread over the epoch, are laid out to find their mean size.
const sampledSteps = 32

// NewReport goes through the whole epoch's plan.
func NewReport(e *dataset.Epoch) (Report, error) {
	d, stats := e.Dataset(), e.Schedule().Stats()
	report := Report{
		Utterances: stats.Rows - e.Skipped(), Steps: e.Steps() - e.First(), WorldSize: e.Layout().WorldSize,
		Batches: stats.Batches, FillerBatches: stats.Filler, SplitBatches: stats.Split, LeftOut: e.LeftOut(), Hours: e.Items().Seconds() / 3600,
		Padding: stats.Padding, Packs: stats.Packs, Fill: stats.Fill, RankSpread: stats.MeanSpread, Unreadable: d.Unreadable(math.MaxInt),
		Unknown: []UnknownShare{}, PlanDigest: e.Schedule().Digest(), Summary: d.Summary(), Mix: sourceShares(e), Requests: requestsPerStep(e),
	}
	for i, name := range d.Catalog().Manifests {
		if all, unknown := d.Tokens(i); all > 0 {
			report.Unknown = append(report.Unknown, UnknownShare{pathname.Redact(name), float64(unknown) / float64(all)})
		}
	}
	report.Tables = map[string][]string{}
	for _, table := range d.Program().Pipeline.AutoTables() {
		report.Tables[d.Program().Values[table.Value].Name] = table.Symbols()
	}
	var err error
	report.BatchBytes, err = meanBatchBytes(e)
	return report, err
}

func meanBatchBytes(e *dataset.Epoch) (int, error) {
	steps := e.Steps() - e.First()
	samples, total := min(steps, sampledSteps), 0
	var payload []byte
	for i := range samples {
		var err error
		if payload, err = maker.LayOut(e.Dataset().Program(), e.Order(0, e.First()+i*steps/samples), payload); err != nil {
			return 0, err
		}
		total += len(payload)
	}
	return total / max(samples, 1), nil
}

func sourceShares(e *dataset.Epoch) (shares []SourceShare) {
	sources, whole := e.Items().Mix(), 0.0
	sizeOf := func(source dataset.MixedSource) float64 {
		if e.Dataset().Program().Job.Mix.By == job.ByRows {
			return float64(source.Taken)
		}
		return source.Time
	}
	for _, source := range sources {
		whole += sizeOf(source)
	}
	for i, source := range sources {
		share := SourceShare{
			Manifest: pathname.Redact(e.Dataset().Catalog().Manifests[i]), Share: sizeOf(source) / whole, Repeats: float64(source.Taken) / float64(source.Rows),
		}
		if source.InSeconds {
			share.Hours = source.Time / 3600
		}
		shares = append(shares, share)
	}
	return shares
}
