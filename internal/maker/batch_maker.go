package maker

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/speechfeed/speechfeed/internal/base/recycle"
	"github.com/speechfeed/speechfeed/internal/batch"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
	"github.com/speechfeed/speechfeed/pkg/featurize"
)

// queuedTooLong is how long a batch may wait to start its requests before it makes way for those of other jobs.
const queuedTooLong = time.Second

// A batchMaker makes one batch, in the steps that the package's comment lists.
type batchMaker struct {
	*compiledJob
	order order.Order
	check fileCheck
	// onWait is called when storage leaves the CPUs free for another batch: from any goroutine, and perhaps often.
	onWait func()

	// header gathers the batch's totals and damage. It has no tensors.
	header batch.Batch
	// rows are sorted and replaced in place. A row's index is its position in the batch.
	// While they are made, each is touched only by the goroutine that makes it.
	rows []Row
	// tensors point into the payload that allocate has last returned.
	tensors []featurize.Tensor
}

// newBatchMaker predicts the order's rows, which is enough for allocate. For make, the caller also sets check and onWait.
func newBatchMaker(compiled *compiledJob, input *order.Input, o order.Order) (*batchMaker, error) {
	predictions, err := input.Predict(&o)
	if err != nil {
		return nil, err
	}
	rows := make([]Row, len(predictions))
	for i, p := range predictions {
		rows[i] = Row{Prediction: p, Valid: !o.Filler && p.Replaces == "", Zeros: p.Blank(), StandsFor: p.Replaces}
	}
	header := batch.Batch{Epoch: o.Epoch, Step: o.Step, Rank: o.Rank}
	return &batchMaker{compiledJob: compiled, order: o, header: header, rows: rows}, nil
}

// make lays the batch out and makes its rows. Replacing a damaged row changes the layout, so it then starts again.
// That ends, since each round leaves fewer of the order's files in the batch.
func (b *batchMaker) make(ctx context.Context, memory recycle.Memory) ([]byte, error) {
	if err := b.confirmDeclared(ctx); err != nil {
		return nil, err
	}
	for {
		if b.SortRows != order.Absent {
			slices.SortStableFunc(b.rows, func(x, y Row) int { return cmp.Compare(y.SortKey, x.SortKey) })
		}
		b.setTotals()
		payload, err := b.allocate(memory)
		if err != nil {
			return nil, err
		}
		replaced := false
		err = b.makeRows(ctx)
		if err == nil {
			replaced, err = b.replaceDamaged()
		}
		if err == nil && !replaced {
			return withFindings(payload, memory, b.rows)
		}
		memory.Put(payload)
		if err != nil {
			return nil, err
		}
	}
}

// confirmDeclared gives the rows that only a manifest vouches for their true lengths, or else stand-ins.
func (b *batchMaker) confirmDeclared(ctx context.Context) (err error) {
	if !slices.ContainsFunc(b.rows, Row.declared) {
		return nil
	}
	if slices.ContainsFunc(b.rows, b.fetcher.serves) {
		b.onWait()
	}
	p := prober{job: b.compiledJob, epoch: b.order.Epoch, check: &b.check}
	if b.header.Shorter, b.header.Trimmed, err = p.confirmRows(ctx, b.rows); err != nil {
		return err
	}
	_, err = b.replaceDamaged()
	return err
}

// allocate lays the batch out from the predicted shapes, so that rows can be written to it side by side.
func (b *batchMaker) allocate(memory recycle.Memory) (payload []byte, err error) {
	made, rows := b.header, b.rows
	outlines, keys := make([][]featurize.Outline, len(rows)), make([]string, len(rows))
	for i, row := range rows {
		outlines[i], keys[i] = row.Outlines, row.Name()
		if row.Valid {
			made.Seconds += row.SecondsRead()
		}
	}
	for value, width := range b.order.Widths {
		if first := &outlines[0][value]; b.Values[value].List && len(first.Items) == 0 {
			first.Width = width
		}
	}
	if b.tensors, made.Strings, err = b.Collator.Layout(outlines, b.order.Packs...); err != nil {
		return nil, err
	}
	made.Strings[job.KeysField] = keys
	for _, t := range b.tensors {
		made.Tensors = append(made.Tensors, batch.Tensor{Name: t.Name, DType: t.DType, Shape: t.Shape, SameAs: t.SameAs})
		if t.PCM16 {
			made.Tensors[len(made.Tensors)-1].Stored = batch.Int16
		}
	}
	made.Tensors = append(made.Tensors, batch.Tensor{Name: job.ValidField, DType: batch.Int32, Shape: []int{len(rows)}})
	if payload, err = made.Allocate(memory); err != nil {
		return nil, err
	}
	for i := range b.tensors {
		b.tensors[i].Data = made.Tensors[i].Data
	}
	valid := made.Tensor(job.ValidField).Data
	clear(valid)
	for i, row := range rows {
		if row.Valid {
			binary.LittleEndian.PutUint32(valid[4*i:], 1)
		}
	}
	return payload, nil
}

// setTotals gives the header its step's totals, less what its rows lack of their planned share,
// as when one is damaged or shorter than declared. What other ranks' batches lack, it cannot know.
func (b *batchMaker) setTotals() {
	planned := b.order.Totals
	// A maker knows only the values that it makes. The others count as they were planned.
	known := func(index int) bool {
		return index >= 0 && index < len(b.Values) && b.Values[index].Kind.HasSteps() && b.Collator.Uses(index)
	}
	lengths := func(index int) (sum order.LengthSum) {
		for _, row := range b.rows {
			if row.Valid && known(index) {
				sum.Add(int64(row.Outlines[index].Length))
			} else if row.Valid {
				sum.Add(0)
			}
		}
		return sum
	}
	values := planned.Values
	b.header.Lost = planned.Share.Minus(b.ShareOf(values, lengths(values.Frames), lengths(values.Tokens)))
	if !known(values.Frames) {
		b.header.Lost.Frames = 0
	}
	if !known(values.Tokens) {
		b.header.Lost.Tokens = 0
	}
	b.header.Totals = planned.Step.Minus(b.header.Lost)
}

// makeRows writes the rows into the tensors. It leaves each row's own error in that row, and returns only one that ends the batch.
func (b *batchMaker) makeRows(ctx context.Context) error {
	if slices.ContainsFunc(b.rows, b.fetcher.serves) {
		return b.makeRemoteRows(ctx)
	}
	return b.makeLocalRows(ctx)
}

// task returns that of the row at a position.
func (b *batchMaker) task(position int, slot *cpuSlot) rowTask {
	return rowTask{row: &b.rows[position], epoch: b.order.Epoch, tensors: b.tensors, position: position, check: &b.check, slot: slot}
}

// makeLocalRows starts a goroutine for each CPU that it gets. Each keeps its CPU and takes the next row until none
// is left, so a batch that was started first is finished first.
func (b *batchMaker) makeLocalRows(ctx context.Context) error {
	var next atomic.Int64
	var running sync.WaitGroup
	defer running.Wait()
	for started := 0; started < b.cpus.count() && int(next.Load()) < len(b.rows); started++ {
		slot := b.cpus.newSlot(b.onWait)
		if err := slot.take(ctx); err != nil {
			return err
		}
		running.Go(func() {
			defer slot.release()
			r := b.takeRowMaker()
			defer b.putRowMaker(r)
			for i := int(next.Add(1)) - 1; i < len(b.rows) && ctx.Err() == nil; i = int(next.Add(1)) - 1 {
				task := b.task(i, slot)
				b.rows[i].err = r.make(ctx, &task)
			}
		})
	}
	running.Wait()
	return ctx.Err()
}

// makeRemoteRows starts a goroutine for each row that the fetcher has memory for. A row takes a CPU only once its bytes are here.
func (b *batchMaker) makeRemoteRows(ctx context.Context) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	queued := time.AfterFunc(queuedTooLong, b.onWait)
	defer queued.Stop()
	var running sync.WaitGroup
	for i := range b.rows {
		row := &b.rows[i]
		release, err := b.fetcher.reserve(ctx, row)
		if err != nil {
			break // The context has ended, and its cause is returned below.
		}
		running.Go(func() {
			defer release()
			row.err = b.fetchAndMake(ctx, i)
			if Retryable(row.err) {
				// The batch is lost with this row, so the others need not wait out the same fault.
				fail(fmt.Errorf("utterance %q: %w", row.Name(), row.err))
			}
		})
	}
	b.onWait() // All requests are under way, so the next batch may start its own.
	running.Wait()
	return context.Cause(ctx)
}

func (b *batchMaker) fetchAndMake(ctx context.Context, position int) (err error) {
	task := b.task(position, b.cpus.newSlot(func() {}))
	task.fetched, err = b.fetcher.fetch(ctx, task.row, task.check, task.slot)
	for _, file := range task.fetched {
		if file != nil {
			defer file.Close()
		}
	}
	if err != nil {
		return err
	}
	if err := task.slot.take(ctx); err != nil {
		return err
	}
	defer task.slot.release()
	r := b.takeRowMaker()
	defer b.putRowMaker(r)
	return r.make(ctx, &task)
}

// replaceDamaged puts a stand-in in the place of each row with bad bytes, and reports whether there was one. Stand-ins repeat
// the shortest good row, so that the padded batch does not grow, and are zeros if no row is good.
// In a pack they are zeros too, since only the row's own length is sure to fit.
// Any other error of a row is returned, and so is damage in a job that allows none.
func (b *batchMaker) replaceDamaged() (replaced bool, err error) {
	rows := b.rows
	var good *Row
	for i := range rows {
		row := &rows[i]
		switch {
		case row.err == nil && !row.Zeros && b.order.Packs == nil && (good == nil || row.Seconds() < good.Seconds()):
			good = row
		case errors.Is(row.err, errEmptyWindow):
		case row.err != nil && (!isDamage(row.err) || !b.Job.ReplacesDamagedRows()):
			return false, fmt.Errorf("utterance %q: %w", row.Name(), row.err)
		}
	}
	for i := range rows {
		row := &rows[i]
		if row.err == nil {
			continue
		}
		if row.Valid && isDamage(row.err) {
			b.header.BadRows = append(b.header.BadRows, batch.BadRow{Key: row.Key, Reason: pathname.Redact(row.err.Error())})
		}
		standsFor := cmp.Or(row.StandsFor, row.Key) // The row may itself be a stand-in whose file proved damaged.
		if good != nil {
			*row = *good
		}
		row.Valid, row.Zeros, row.StandsFor, row.err = false, good == nil, standsFor, nil
		replaced = true
	}
	return replaced, nil
}

// withFindings notes in a payload's header which augmentations its valid rows went without, and what their Python functions printed.
// That is known only once they are made, and is rare, so the payload is then copied behind a longer header.
func withFindings(payload []byte, memory recycle.Memory, rows []Row) ([]byte, error) {
	silent, bad, notes := 0, []batch.BadRow(nil), []string(nil)
	for _, row := range rows {
		if !row.Valid {
			continue
		}
		notes = append(notes, row.notes...)
		if row.metSilence {
			silent++
		}
		for _, recording := range row.badRecordings {
			if !slices.Contains(bad, recording) {
				bad = append(bad, recording)
			}
		}
	}
	if silent == 0 && bad == nil && notes == nil {
		return payload, nil
	}
	defer memory.Put(payload)
	return batch.Amend(payload, memory, func(b *batch.Batch) { b.Silent, b.BadRecordings, b.Notes = silent, bad, notes })
}
