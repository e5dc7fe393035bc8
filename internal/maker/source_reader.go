package maker

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/speechfeed/speechfeed/internal/array"
	"github.com/speechfeed/speechfeed/internal/audio"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/index/probe"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/pkg/featurize"
)

// A sourceReader turns sources into numbers, one at a time, and keeps its scratch memory for the next.
//
// Its methods take the source's file as fetched, which is nil unless a [fetcher] has opened it.
// Their errors have been through [fileCheck.classify].
type sourceReader struct {
	store *storage.Store
	// slot and check are those of the row that is being made. The slot holds a CPU.
	slot  *cpuSlot
	check *fileCheck

	decoder audio.Decoder
	arrays  array.Reader
	// channels are those that the last call of readAudio averaged.
	channels []int
	// part has the samples of one file of an average.
	part []float32
}

// readArray fills a value's Floats or Ints, whichever has room.
func (r *sourceReader) readArray(ctx context.Context, read *order.Read, fetched storage.File, into *featurize.Value) error {
	decode := func(file io.ReaderAt, ref array.Ref, firstRow int) error {
		if len(into.Ints) > 0 {
			return r.arrays.Ints(file, ref, firstRow, into.Ints)
		}
		return r.arrays.Floats(file, ref, firstRow, into.Floats)
	}
	if read.Inline != "" {
		return decode(strings.NewReader(read.Inline), probe.RefOf(&read.Source), 0)
	}
	return r.read(ctx, &read.Source, fetched, func(file io.ReaderAt) error { return decode(file, probe.RefOf(read.Whole), int(read.Start)) })
}

// readChannels fills each channel of a value with that of the source.
func (r *sourceReader) readChannels(ctx context.Context, source *catalog.Source, fetched storage.File, into *featurize.Value) error {
	return r.read(ctx, source, fetched, func(file io.ReaderAt) (err error) {
		for c := 0; c < into.Width && err == nil; c++ {
			r.channels = append(r.channels[:0], c)
			err = r.decode(file, source, into.Channel(c))
		}
		return err
	})
}

// decode averages r.channels.
func (r *sourceReader) decode(file io.ReaderAt, source *catalog.Source, into []float32) error {
	span := audio.Span{Start: source.Start, Frames: int64(source.Length), Channels: r.channels}
	err := r.decoder.Decode(io.NewSectionReader(file, source.Offset, source.Size), source.Size, span, into)
	return cmp.Or(checkHeader(r.decoder.Header(), source), err)
}

// readAudio averages the channels that the source names or, if it names none, those of defaultChannel.
func (r *sourceReader) readAudio(ctx context.Context, source *catalog.Source, fetched storage.File, defaultChannel job.Channel, into []float32) error {
	if source.Parts != "" {
		return r.readAverage(ctx, source.Averaged(), into)
	}
	r.channels = order.AppendChannels(r.channels[:0], source.Extent, defaultChannel)
	return r.read(ctx, source, fetched, func(file io.ReaderAt) error { return r.decode(file, source, into) })
}

// readAverage reads a recording whose channels lie in several files, and gives each channel the same weight.
func (r *sourceReader) readAverage(ctx context.Context, parts []catalog.Source, into []float32) error {
	clear(into)
	r.part = slices.Grow(r.part[:0], len(into))[:len(into)]
	var channels float32
	for i := range parts {
		if err := r.readAudio(ctx, &parts[i], nil, job.Channel{}, r.part); err != nil {
			return err
		}
		weight := float32(len(r.channels))
		for k, sample := range r.part {
			into[k] += float32(weight * sample) // The conversion forbids a fused operation, which some CPUs lack.
		}
		channels += weight
	}
	for k := range into {
		into[k] /= channels
	}
	return nil
}

// read gives decode a source's file, and fails unless that is as it was indexed and stays so.
func (r *sourceReader) read(ctx context.Context, source *catalog.Source, fetched storage.File, decode func(io.ReaderAt) error) (err error) {
	file := &watchedFile{File: fetched}
	if fetched == nil {
		file.slot = r.slot
		if file.File, err = r.slot.open(ctx, r.store, source.Path); err != nil {
			return r.check.classify(source.Path, err)
		}
	}
	defer file.Close()
	err = r.check.version(file.Info(), source)
	if err == nil {
		head := &catalog.HeadReader{File: file, Location: source.Location}
		err = decode(head)
		err = cmp.Or(checkHead(head), err)
	}
	// A failed read or a changed file makes a decoder fail too, so the cause goes before the decoder's own error.
	return r.check.classify(source.Path, cmp.Or(file.readErr, file.Unchanged(), err))
}

// A watchedFile is a file as a decoder reads it. It gives up the CPU during a slow read, and remembers a failed one.
type watchedFile struct {
	storage.File
	// slot is nil for a fetched file, which gives up the CPU by itself.
	slot *cpuSlot
	// readErr is the first failure. It is kept because a codec may report it as bad bytes, or as the end.
	readErr error
	once    sync.Once
}

func (f *watchedFile) ReadAt(p []byte, offset int64) (int, error) {
	if f.slot != nil {
		f.slot.beginRead()
		defer f.slot.endRead()
	}
	n, err := f.File.ReadAt(p, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		f.once.Do(func() { f.readErr = err })
	}
	return n, err
}
