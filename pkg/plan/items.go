package plan

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
)

// MaxItems is the most items that one epoch may hold.
const MaxItems = math.MaxInt32

// Items are the rows of one epoch, known by their index. Every column but
// Lengths is optional. They must not change while a plan of them is in use.
type Items struct {
	// Lengths are in any one unit, which the budgets share. They may be 0.
	Lengths []uint32
	// Labels is a second length, such as the number of tokens.
	Labels []uint32
	// Audio is the sum of each item's audio, in any one unit, for [Packs.MaxAudio].
	Audio []uint32
	// SortKeys take the place of Lengths in sorting.
	SortKeys []uint32
	// Groups never share a batch. They are planned in order of first appearance.
	Groups []uint32
	// Classes tells the items' speakers, or the like, apart for [PackOptions.PerClass].
	Classes []uint32
	// Repeats counts how often each item's utterance has come before in the epoch. Items
	// of one class share a batch only if they agree in it. It defaults to the item's pass.
	Repeats []uint32
	// Shards numbers the items' files from 0, without gaps, for [PackOptions.ShardWindow].
	Shards []uint32
	// Sources numbers the corpora that the items come from. Where batches are shuffled,
	// every stretch of the epoch then has them in the same shares, by length.
	Sources []uint32
	// Widths and LabelWidths are the values in one unit of a length and of a
	// label, for [PackOptions.MaxElements]. Those of a group's first item, after
	// sorting, hold for the whole group. They default to 1.
	Widths, LabelWidths []uint32
	// Omit marks items that take their place in planning and are then removed.
	// A batch left empty vanishes.
	Omit []bool
	// PassStarts lists, in ascending order, the index at which each pass over a
	// repeated corpus begins. Shuffling keeps an item inside its pass.
	PassStarts []int
}

func (it *Items) validate() error {
	n := len(it.Lengths)
	if n > MaxItems {
		return fmt.Errorf("an epoch has %d utterances, but a plan holds %d: split the data", n, MaxItems)
	}
	for _, size := range []int{
		len(it.Labels), len(it.Audio), len(it.SortKeys), len(it.Groups), len(it.Classes), len(it.Repeats),
		len(it.Shards), len(it.Sources), len(it.Widths), len(it.LabelWidths), len(it.Omit),
	} {
		if size != 0 && size != n {
			return fmt.Errorf("there are %d lengths, but another column of the items has %d entries", n, size)
		}
	}
	if len(it.Shards) > 0 && int(slices.Max(it.Shards)) >= n {
		return errors.New("the shards must be numbered from 0, without gaps")
	}
	if starts := it.PassStarts; len(starts) > 0 && (!slices.IsSorted(starts) || starts[0] < 0 || starts[len(starts)-1] > n) {
		return errors.New("the starts of the passes must ascend and lie among the items")
	}
	return nil
}

func (it *Items) sortKeys() []uint32 {
	if len(it.SortKeys) > 0 {
		return it.SortKeys
	}
	return it.Lengths
}

// row is an item with its lengths.
type row struct {
	item, length, label uint32
}

func (it *Items) rows(indices []uint32) iter.Seq[row] {
	return func(yield func(row) bool) {
		var lengths, labels blockBuffer
		for block := range slices.Chunk(indices, blockSize) {
			lengths.gather(it.Lengths, block)
			labels.gather(it.Labels, block)
			for i, item := range block {
				if !yield(row{item, lengths[i], labels[i]}) {
					return
				}
			}
		}
	}
}

// valueOr reads an optional column.
func valueOr(column []uint32, item uint32, absent uint64) uint64 {
	if len(column) == 0 {
		return absent
	}
	return uint64(column[item])
}
