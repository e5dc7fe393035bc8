package maker

import (
	"context"
	"fmt"
	"slices"

	"github.com/speechfeed/speechfeed/internal/batch"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/pkg/featurize"
)

// An Inspection is a batch, with what making it has found. It serves one goroutine.
type Inspection struct {
	Batch   *batch.Batch
	Program *order.Program
	// Rows are in the order of the batch's.
	Rows []Row
	// Tensors describes those of the batch that are made from fields, in their order.
	Tensors []featurize.Tensor

	made *batchMaker
}

// Inspect makes an order's batch as [Maker.Make] does.
func (m *Maker) Inspect(ctx context.Context, o order.Order) (*Inspection, error) {
	b, err := m.begin(o, func() {})
	if err != nil {
		return nil, err
	}
	payload, err := b.make(ctx, &oneBuffer{})
	if err != nil {
		return nil, err
	}
	in := &Inspection{Program: b.Program, Rows: b.rows, Tensors: b.tensors, made: b}
	in.Batch, err = batch.Decode(payload)
	return in, err
}

// Trace is what happened to a row on its way into the batch.
type Trace struct {
	// Stored is what the row reads of its audio, and Staged its audio after all stages.
	Stored, Staged []Audio
	Draws          []Draw
	Chats          [][]featurize.ChatToken
}

// Audio is the samples of one of a row's values.
type Audio struct {
	Name    string
	Rate    int
	Samples []float32
	// Aligned says that the audio lies on the timeline, after all stages.
	Aligned bool
}

// Draw is what a stage drew, in words.
type Draw struct {
	Stage, Note string
}

// Trace makes the row at a position again, which writes the same bytes into the batch, and records its audio and its draws.
func (in *Inspection) Trace(ctx context.Context, position int) (trace Trace, err error) {
	p, row := in.Program, &in.Rows[position]
	r := newRowMaker(in.made.compiledJob) // It is not from the pool, since the trace keeps its samples.
	task := in.made.task(position, in.made.cpus.newSlot(func() {}))
	if err := task.slot.take(ctx); err != nil {
		return trace, err
	}
	defer task.slot.release()
	r.input.Drew = func(stage, note string) { trace.Draws = append(trace.Draws, Draw{stage, note}) }
	task.onLoaded = func() {
		trace = Trace{} // A redraw starts over.
		for k := range row.Reads {
			if read := &row.Reads[k]; read.Value != order.Absent && p.Values[read.Value].Kind == featurize.Audio && !row.Zeros {
				trace.Stored = appendAudio(trace.Stored, p.Values[read.Value], read.Item, r.valueOf(read), false)
			}
		}
	}
	if err := r.make(ctx, &task); err != nil {
		return trace, fmt.Errorf("utterance %q: %w", row.Key, err)
	}
	for i, value := range p.Values {
		// A stage may give its result the name of an earlier value, and the name then stands for the later one.
		if made := &r.input.Values[i]; value.Kind == featurize.Audio && p.Collator.Uses(i) && p.FirstValue(value.Name) == i {
			for item := range made.Items {
				trace.Staged = appendAudio(trace.Staged, value, item, &made.Items[item], false)
			}
			if !value.List {
				trace.Staged = appendAudio(trace.Staged, value, 0, made, p.Pipeline.Aligned(i))
			}
		}
	}
	trace.Chats, err = p.Pipeline.ChatTokens(r.input.Row)
	return trace, err
}

// appendAudio appends a copy of each channel of a value, or of an item of a list.
func appendAudio(audios []Audio, column featurize.Column, item int, value *featurize.Value, aligned bool) []Audio {
	for channel := range value.Width {
		audios = append(audios, Audio{PartName(column, item, channel), value.Rate, slices.Clone(value.Channel(channel)), aligned})
	}
	return audios
}

// PartName names one channel of one item of a value, as far as it has those.
func PartName(column featurize.Column, item, channel int) string {
	name := column.Name
	if column.List {
		name += fmt.Sprintf(" %d", item)
	}
	if column.Channels {
		name += fmt.Sprintf(", channel %d", channel)
	}
	return name
}
