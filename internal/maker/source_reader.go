package maker

import (
	"cmp"
	"context"
	"errors"
	"io"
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
	// scratch serves the tracks of a mix.
	scratch scratchStack
}

// readArray fills a value's Floats or Ints, whichever has room.
func (r *sourceReader) readArray(ctx context.Context, read *order.Read, fetched storage.File, into *featurize.Value) error {
	switch {
	case read.Inline != "" && len(into.Ints) > 0:
		return r.arrays.Ints(strings.NewReader(read.Inline), probe.RefOf(&read.Source), 0, into.Ints)
	case read.Inline != "":
		return r.arrays.Floats(strings.NewReader(read.Inline), probe.RefOf(&read.Source), 0, into.Floats)
	case len(into.Ints) > 0:
		return r.read(ctx, &read.Source, fetched, func(file io.ReaderAt) error {
			return r.arrays.Ints(file, probe.RefOf(read.Whole), int(read.Start), into.Ints)
		})
	default:
		return r.readFrames(ctx, &read.Source, read.Whole, fetched, into.Floats)
	}
}

// readFrames reads a part of a whole array that is not inline.
func (r *sourceReader) readFrames(ctx context.Context, part, whole *catalog.Source, fetched storage.File, into []float32) error {
	if part.Tracks != "" {
		return r.readMix(ctx, part, fetched, nil, into)
	}
	return r.read(ctx, part, fetched, func(file io.ReaderAt) error { return r.arrays.Floats(file, probe.RefOf(whole), int(part.Start), into) })
}

// readChannels reads each of the source's channels in turn.
func (r *sourceReader) readChannels(ctx context.Context, source *catalog.Source, fetched storage.File, into []float32) error {
	if source.Tracks != "" {
		return r.readMix(ctx, source, fetched, nil, into)
	}
	return r.read(ctx, source, fetched, func(file io.ReaderAt) (err error) {
		for c, length := 0, int(source.Length); c < int(source.Width) && err == nil; c++ {
			r.channels = append(r.channels[:0], c)
			err = r.decode(file, source, into[c*length:][:length])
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
	if source.Tracks != "" {
		return r.readMix(ctx, source, fetched, order.AppendChannels(nil, source.Extent, defaultChannel), into)
	}
	r.channels = order.AppendChannels(r.channels[:0], source.Extent, defaultChannel)
	return r.read(ctx, source, fetched, func(file io.ReaderAt) error { return r.decode(file, source, into) })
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
