package job

import (
	"cmp"
	"math"

	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/pkg/featurize"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

// PackAudioRate is the units a second in which the planner sums a packed batch's audio, whatever its own rates.
const PackAudioRate = 16000

const maxPackTokens = 1 << 24

// Pack lays the tokens of several examples end to end in rows of one length.
type Pack struct {
	// Tokens is the places in a row.
	Tokens int `yaml:"tokens" required:"true"`
	// Rows is the rows in a batch. The default is 1.
	Rows int `yaml:"rows,omitempty"`
	// MaxSeconds bounds the sum of a batch's audio, after all stages and without padding.
	MaxSeconds float64 `yaml:"max_seconds,omitempty"`
}

// packing and planPacks return zero values for a job that does not pack.
func (p *Pack) packing() featurize.Packing {
	if p == nil {
		return featurize.Packing{}
	}
	return featurize.Packing{Rows: cmp.Or(p.Rows, 1), Tokens: p.Tokens}
}

func (p *Pack) planPacks() plan.Packs {
	if p == nil {
		return plan.Packs{}
	}
	return plan.Packs{Length: p.Tokens, Rows: p.packing().Rows, MaxAudio: samplesIn(p.MaxSeconds, PackAudioRate)}
}

// Places counts those of a whole batch.
func (p *Pack) Places() int { return p.packing().Rows * p.Tokens }

// BoundsAudio reports whether there is a pack, and it has max_seconds.
func (p *Pack) BoundsAudio() bool { return p != nil && p.MaxSeconds > 0 }

func (p *Pack) check() error {
	switch {
	case p.Tokens < 1 || p.Tokens > maxPackTokens:
		return strict.Errorf("tokens", "must be from 1 to %d, as in pack: {tokens: 4096}", maxPackTokens)
	case p.Rows < 0 || p.Rows > math.MaxInt32/p.Tokens:
		return strict.Errorf("rows", "must be from 1 to %d", math.MaxInt32/p.Tokens)
	case p.MaxSeconds < 0 || p.MaxSeconds > maxBatchSeconds:
		return strict.Errorf("max_seconds", "must be above 0 and at most %g", maxBatchSeconds)
	}
	return nil
}

func (b *Batch) checkPack() error {
	if b.Pack == nil {
		return nil
	}
	other := b.keyBeside("pack", "last", "shuffle", "sort", "shard_window")
	if b.Sort == plan.SortAscending || b.Sort == plan.SortDescending {
		other = "sort"
	}
	if other != "" {
		return strict.Errorf(other, "it does not work with pack, whose own tokens, rows and max_seconds decide what shares a batch: remove one of them")
	}
	return strict.At(b.Pack.check(), "pack")
}
