// Package probe describes audio and arrays from their headers, for a catalog.
//
// [Audio], [AudioInTar] and [Array] return the source that a row holds. A
// failure that is one file's fault is wrapped by [Unreadable], and [LeavesOut]
// tells whether it costs only its own utterance or must fail the index.
package probe

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"syscall"

	"github.com/speechfeed/speechfeed/internal/array"
	"github.com/speechfeed/speechfeed/internal/audio"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/storage"
)

// MaxSamples keeps a length inside a catalog's 32 bits: 24 hours at 48 kHz.
const MaxSamples = 1<<32 - 1

// fileError is the fault of one utterance's file, which leaves the utterance out.
type fileError struct {
	path string
	err  error
}

func (e *fileError) Unwrap() error { return e.err }

func (e *fileError) Error() string {
	if _, named := errors.AsType[*storage.Error](e.err); named {
		return e.err.Error()
	}
	return e.path + ": " + e.err.Error()
}

// FFmpegRefusal is ffmpeg's verdict on some audio. It is not taken as final, since the fault may be ffmpeg's.
type FFmpegRefusal struct {
	Err    error
	Source catalog.Source
}

func (e *FFmpegRefusal) Error() string { return e.Err.Error() }
func (e *FFmpegRefusal) Unwrap() error { return e.Err }

// Unreadable blames the file at path for err. It returns nil for nil.
func Unreadable(path string, err error) error {
	if err == nil {
		return nil
	}
	return &fileError{path, err}
}

// LeavesOut reports whether err costs only its own utterance. A failing disk or
// a refusal fails the index instead: the catalog must not depend on luck.
func LeavesOut(err error) bool {
	if _, blamed := errors.AsType[*fileError](err); !blamed || errors.Is(err, audio.ErrNeedsFFmpeg) {
		return false
	}
	if _, fromStorage := errors.AsType[*storage.Error](err); !fromStorage {
		return true
	}
	for _, lasting := range []error{fs.ErrNotExist, fs.ErrPermission, fs.ErrInvalid, syscall.ENOTDIR, syscall.ENAMETOOLONG, syscall.EINVAL} {
		if errors.Is(err, lasting) {
			return true
		}
	}
	return false
}

// Audio describes audio that is a range of a file's bytes.
func Audio(file storage.File, path string, offset, size int64) (catalog.Source, error) {
	return describeAudio(file, path, catalog.ByteRange{Offset: offset, Size: size}, false)
}

// AudioInTar is Audio for a member of a tar, whose checksum also covers its header.
func AudioInTar(file storage.File, path string, offset, size int64) (catalog.Source, error) {
	return describeAudio(file, path, catalog.ByteRange{Offset: offset, Size: size}, true)
}

func describeAudio(file storage.File, path string, within catalog.ByteRange, inTar bool) (catalog.Source, error) {
	head := &catalog.HeadReader{File: file, Location: catalog.Locate(catalog.FileVersion(file.Info()), within, inTar)}
	info, err := audio.Probe(io.NewSectionReader(head, within.Offset, within.Size), within.Size)
	location := head.Location
	if err == nil {
		location.Checksum, err = head.Checksum()
	}
	source := catalog.Source{
		Path:     path,
		Extent:   catalog.Extent{Length: uint32(info.Frames), Width: uint32(info.Channels), Rate: uint32(info.Rate)},
		Location: location,
	}
	if info.Int16 {
		source.PCM16 = 1
	}
	if info.FFmpeg {
		source.FFmpeg = 1
	}
	switch {
	case info.FFmpeg && errors.Is(err, audio.ErrInvalid):
		err = &FFmpegRefusal{err, source}
	case err == nil && info.Frames > MaxSamples:
		err = fmt.Errorf("its %d samples are over the limit of %d: split the file", info.Frames, int64(MaxSamples))
	}
	return source, Unreadable(path, err)
}

// Array describes an array that was found in a file.
func Array(file storage.File, path string, ref array.Ref) catalog.Source {
	location := catalog.Locate(catalog.FileVersion(file.Info()), catalog.ByteRange{Offset: ref.Offset, Size: ref.Size}, false)
	sum, err := (&catalog.HeadReader{File: file, Location: location}).Checksum()
	location.Checksum = sum
	if err != nil {
		location.Checksum, location.Covered = 0, 0 // The file's size and time are still compared.
	}
	return catalog.Source{
		Path:     path,
		Extent:   catalog.Extent{Length: uint32(ref.Rows), Width: uint32(ref.Columns), Encoding: uint16(ref.Encoding)},
		Location: location,
	}
}

// RefOf returns the whole array of which a source may be a part, from its row Start on. That of an inline source lies in its Inline.
func RefOf(source *catalog.Source) array.Ref {
	ref := array.Ref{Offset: source.Offset, Size: source.Size, Encoding: array.Encoding(source.Encoding), Rows: int(source.Start) + int(source.Length), Columns: int(source.Width)}
	if source.Inline != "" {
		ref.Size, ref.Rows = int64(len(source.Inline)), int(source.Length)
	}
	return ref.Grown()
}
