package maker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/speechfeed/speechfeed/internal/base/bug"
	"github.com/speechfeed/speechfeed/internal/batch"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
	"github.com/speechfeed/speechfeed/pkg/featurize"
)

// A rowTask is one row to make, with all that its batch lends it.
type rowTask struct {
	row   *Row
	epoch int
	// The row is written at position in tensors.
	tensors  []featurize.Tensor
	position int

	check *fileCheck
	// slot holds a CPU until the row is made.
	slot *cpuSlot
	// fetched is nil, or what [fetcher.fetch] has returned for the row.
	fetched []storage.File
	// onLoaded, if set, is called once the input holds the row's stored values, before the stages change them.
	onLoaded func()
}

// fetchedFile returns the file of one of the row's reads, or nil if it has still to be opened.
func (t *rowTask) fetchedFile(read int) storage.File {
	if t.fetched == nil {
		return nil
	}
	return t.fetched[read]
}

// A rowMaker makes one row at a time, and keeps its scratch memory for the next.
// Every row goes through its make, be it local or remote, delivered or inspected.
type rowMaker struct {
	job    *compiledJob
	input  *order.Input
	reader sourceReader
	// recordings has the samples of each of the row's drawn recordings that the cache does not hold.
	recordings scratchStack
}

func newRowMaker(c *compiledJob) *rowMaker {
	return &rowMaker{job: c, input: c.NewInput(), reader: sourceReader{store: c.store}}
}

// make reads a row, runs the stages, and writes the result into the tensors. It notes in the row what it has found.
func (r *rowMaker) make(ctx context.Context, task *rowTask) (err error) {
	defer bug.ToError(&err)
	r.reader.slot, r.reader.check = task.slot, task.check
	if r.job.callsPython {
		r.input.Python = r.job.python.Caller(ctx, task.row.note)
	}
	err = r.loadAndApply(ctx, task)
	for errors.Is(err, featurize.ErrRedraw) {
		r.redraw(task)
		err = r.loadAndApply(ctx, task)
	}
	if err != nil {
		return err
	}
	if err := r.checkShapes(task.row.Outlines); err != nil {
		return err
	}
	r.noteFindings(task.row)
	r.job.Collator.Write(task.tensors, task.position, r.input.Row)
	return nil
}

// redraw gives the row the reads of its next excerpt. One that the stages cannot use is passed over; in the end the first comes again.
func (r *rowMaker) redraw(task *rowTask) {
	task.fetched = nil
	for redraws := task.row.Redraws + 1; ; redraws++ {
		if again, err := r.input.PredictRow(task.epoch, task.row.Row, redraws); err == nil {
			task.row.Prediction = again
			return
		}
	}
}

func (r *rowMaker) loadAndApply(ctx context.Context, task *rowTask) error {
	row := task.row
	r.input.Set(task.epoch, row.Row)
	r.recordings.release(0)
	r.input.Redraws, r.input.Invalid, r.input.Zeros, row.badRecordings = row.Redraws, !row.Valid, row.Zeros, nil
	for k := range row.Reads {
		load := r.loadValue
		if row.Reads[k].Value == order.Absent {
			load = r.loadRecording
		}
		if err := load(ctx, task, &row.Reads[k], task.fetchedFile(k)); err != nil {
			return err
		}
	}
	if task.onLoaded != nil {
		task.onLoaded()
	}
	return r.job.Pipeline.Apply(r.input.Row)
}

// valueOf returns the value, or the item of a list, that a read fills.
func (r *rowMaker) valueOf(read *order.Read) *featurize.Value {
	if r.job.Values[read.Value].List {
		return &r.input.Values[read.Value].Items[read.Item]
	}
	return &r.input.Values[read.Value]
}

// loadValue gives a value the numbers of the part that is read. It keeps the shape of the whole, as the stages expect.
func (r *rowMaker) loadValue(ctx context.Context, task *rowTask, read *order.Read, fetched storage.File) (err error) {
	value, column := r.valueOf(read), r.job.Values[read.Value]
	floats, ints := int(read.Length)*value.Width, 0
	if column.Kind == featurize.Integers {
		floats, ints = 0, floats
	}
	value.First, value.Floats, value.Ints = read.First, slices.Grow(value.Floats[:0], floats)[:floats], slices.Grow(value.Ints[:0], ints)[:ints]
	switch {
	case task.row.Zeros || read.Length == 0:
		clear(value.Floats)
		clear(value.Ints)
	case read.Encoding != 0:
		err = r.reader.readArray(ctx, read, fetched, value)
	case value.Width > 1:
		err = r.reader.readChannels(ctx, &read.Source, fetched, value.Floats)
	default:
		err = r.reader.readAudio(ctx, &read.Source, fetched, r.job.Job.Channel, value.Floats)
	}
	if err != nil && column.Name != job.AudioValue {
		return fmt.Errorf("its %s: %w", column.Name, err)
	}
	return err
}

// loadRecording gives the input the samples of what it drew. A damaged recording
// is no fault of the utterance, which goes without it: the same on every worker.
func (r *rowMaker) loadRecording(ctx context.Context, task *rowTask, read *order.Read, fetched storage.File) error {
	row := task.row
	drawn := row.Recordings[read.Item].Nth(read.Nth)
	if row.Zeros || read.Length == 0 {
		return nil
	}
	samples, err := r.recordingSamples(ctx, drawn, read, fetched)
	switch {
	case isDamage(err):
		row.badRecordings = append(row.badRecordings, batch.BadRow{Key: drawn.Key, Reason: pathname.Redact(err.Error())})
	case err != nil:
		return fmt.Errorf("the recording %q that was drawn for it: %w", drawn.Key, err)
	default:
		r.input.Recordings[read.Item].Nth(read.Nth).Samples = samples
	}
	return nil
}

// recordingSamples returns the part of a drawn recording that its stage needs. The caller must not change it.
func (r *rowMaker) recordingSamples(ctx context.Context, drawn *order.Recording, part *order.Read, fetched storage.File) ([]float32, error) {
	cache := &r.job.recordings
	// The job's channel is that of its speech. Of a recording whose manifest names none, the first is taken.
	decode := func(source *catalog.Source, into []float32) error {
		if source.Encoding != 0 {
			return r.reader.readFrames(ctx, source, &drawn.Source, fetched, into)
		}
		return r.reader.readAudio(ctx, source, fetched, job.Channel{First: true}, into)
	}
	if cacheable(drawn, &part.Source) {
		if cache.claim(drawn.Source) {
			whole := make([]float32, order.NumbersIn(drawn.Source.Extent))
			err := decode(&drawn.Source, whole)
			cache.finish(drawn.Source, whole, err)
			if err != nil && !isDamage(err) {
				return nil, err
			}
		}
		if whole := cache.get(drawn.Source); whole != nil {
			stride := len(whole) / int(drawn.Source.Length)
			return whole[part.First*stride:][:order.NumbersIn(part.Extent)], nil
		}
		// Another row is decoding it, and waiting for that would idle a CPU. Or it is damaged, perhaps only outside this part.
	}
	samples := r.recordings.take(order.NumbersIn(part.Extent))
	return samples, decode(&part.Source, samples)
}

// checkShapes holds the stages to their predictions, for which the batch was laid out.
func (r *rowMaker) checkShapes(predicted []featurize.Outline) error {
	check := func(index int, made *featurize.Value, want featurize.Shape) error {
		column, size := r.job.Values[index], len(made.Floats)
		if column.Kind == featurize.Integers {
			size = len(made.Ints)
		}
		if !column.Kind.HasSteps() || made.Length == want.Length && made.Width == want.Width && size >= want.Length*want.Width {
			return nil
		}
		return fmt.Errorf("a bug in a stage: %s is %d x %d with %d numbers, but was predicted as %d x %d",
			column.Name, made.Length, made.Width, size, want.Length, want.Width)
	}
	var err error
	for i, want := range predicted {
		switch made := &r.input.Values[i]; {
		case !r.job.Collator.Uses(i):
		case r.job.Values[i].List:
			for k := range want.Items {
				err = cmp.Or(err, check(i, &made.Items[k], want.Items[k]))
			}
		default:
			err = cmp.Or(err, check(i, made, want.Shape))
		}
	}
	return err
}

func (r *rowMaker) noteFindings(row *Row) {
	row.metSilence = slices.ContainsFunc(r.input.Recordings, func(drawn featurize.Recording) bool { return drawn.Silent })
	row.Tokens, row.UnknownTokens = 0, 0
	for _, i := range r.job.tokenValues {
		row.Tokens += r.input.Values[i].Counted
		row.UnknownTokens += r.input.Values[i].Unknown
	}
}
