package engine

import (
	"fmt"

	"github.com/speechfeed/speechfeed/internal/catalog"
	"github.com/speechfeed/speechfeed/internal/rng"
	"github.com/speechfeed/speechfeed/internal/storage"
)

// leastWindowRows is where a window's groups become too small to fill and sort batches.
const leastWindowRows = 4096

// shardsOf numbers the files of the rows in order of appearance in each pass, if the job has a window of shards.
func (d *Dataset) shardsOf(rows []uint32, passStarts []int) []uint32 {
	if d.job.Batch.ShardWindow == 0 {
		return nil
	}
	shards, numbers := make([]uint32, len(rows)), map[string]uint32{}
	for i, row := range rows {
		for ; len(passStarts) > 0 && passStarts[0] == i; passStarts = passStarts[1:] {
			clear(numbers)
		}
		file := d.fileOf(int(row))
		number, known := numbers[file]
		if !known {
			number = uint32(len(numbers))
			numbers[file] = number
		}
		shards[i] = number
	}
	return shards
}

func (d *Dataset) windowWarnings(m *measurement) []string {
	window, shards := d.job.Batch.ShardWindow, 0
	for _, shard := range m.items.Shards {
		shards = max(shards, int(shard)+1)
	}
	rows := len(m.rows) / len(m.items.PassStarts)
	if window >= shards || rows*window/shards >= leastWindowRows {
		return nil
	}
	return []string{fmt.Sprintf("a batch.shard_window of %d files holds only about %d utterances, so batches will be short or much padded: raise it",
		window, rows*window/shards)}
}

// Streams returns how many streams of shards take turns in the epoch, or 0 if the job has no window.
func (e *Epoch) Streams() int { return e.schedule.Streams() }

// Requests is what one step of all ranks asks of S3 or HTTP, under each kind of shuffle.
type Requests struct {
	// Global is a lower bound where rows are segments of long recordings.
	Global float64 `json:"global_shuffle"`
	// ShardWindow holds where the pool reads each shard once.
	ShardWindow float64 `json:"shard_window"`
}

func (e *Epoch) requestsPerStep() Requests {
	d := e.dataset
	var reads, blocks int64
	counted := map[uint64]bool{}
	for _, column := range d.loaded {
		if d.columns[column].Kind == catalog.Text {
			continue
		}
		for _, row := range e.measured.rows {
			source := d.catalog.Source(column, int(row))
			if _, whole := firstRead(&source); !whole && source.Start > 0 {
				reads++
			}
			reads++
			// A file that one row has to itself needs no entry, which spares a corpus of loose files the memory.
			size := source.FileSize
			if source.Offset > 0 || source.Size < size || source.Start > 0 {
				file := rng.Hash(source.Path)
				if counted[file] {
					continue
				}
				counted[file] = true
			} else {
				size, _ = firstRead(&source)
			}
			blocks += max(1, (size+storage.BlockBytes-1)/storage.BlockBytes)
		}
	}
	steps := float64(max(e.Steps(), 1))
	return Requests{Global: float64(reads) / steps, ShardWindow: float64(blocks) / steps}
}
