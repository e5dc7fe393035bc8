package explain

import (
	"github.com/speechfeed/speechfeed/internal/base/rng"
	"github.com/speechfeed/speechfeed/internal/dataset"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/maker"
	"github.com/speechfeed/speechfeed/internal/storage"
)

// Requests is what one step of all ranks asks of S3 or HTTP, under each kind of shuffle.
type Requests struct {
	// Global is a lower bound where rows are segments of long recordings.
	Global float64 `json:"global_shuffle"`
	// ShardWindow holds where the pool reads each shard once.
	ShardWindow float64 `json:"shard_window"`
}

// requestsPerStep goes through every source that the epoch's rows read.
func requestsPerStep(e *dataset.Epoch) Requests {
	p, indexed := e.Dataset().Program(), e.Dataset().Catalog()
	count := requestCount{counted: map[uint64]bool{}}
	add := count.add
	var sources []catalog.Source
	for _, column := range p.Loaded {
		kind := p.Columns[column].Kind
		if kind.IsText() {
			continue
		}
		for _, row := range e.Items().Rows() {
			if kind == catalog.AudioList {
				sources = indexed.Sources(sources[:0], column, row)
			} else {
				sources = append(sources[:0], indexed.Source(column, row))
			}
			for i := range sources {
				sources[i].EachFile(add)
			}
		}
	}
	steps := float64(max(e.Steps(), 1))
	return Requests{Global: float64(count.reads) / steps, ShardWindow: float64(count.blocks) / steps}
}

// A requestCount sums the requests of an epoch.
type requestCount struct {
	// reads are those of a global shuffle: one for each source, and one more where a decoder must seek.
	// blocks are those under a window, which reads each file once, however many rows it holds.
	reads, blocks int64
	// counted has the hashes of the paths of the shared files whose blocks have been counted.
	counted map[uint64]bool
}

func (c *requestCount) add(source *catalog.Source) {
	if source.Inline != "" || source.Length == 0 {
		return // The work order carries all that there is of it.
	}
	size, whole := maker.FirstRead(source)
	c.reads++
	if !whole && source.Start > 0 {
		c.reads++
	}
	// A file that one row has to itself needs no entry, which spares a corpus of loose files the memory.
	if source.Offset > 0 || source.Size < source.FileSize || source.Start > 0 {
		file := rng.Hash(source.Path)
		if c.counted[file] {
			return
		}
		c.counted[file], size = true, source.FileSize
	}
	c.blocks += max(1, (size+storage.BlockBytes-1)/storage.BlockBytes)
}
