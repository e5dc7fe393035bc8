package speechfeed

import (
	"fmt"
	"maps"
	"slices"
	"unsafe"

	"github.com/speechfeed/speechfeed/internal/batch"
	"github.com/speechfeed/speechfeed/internal/consumer/socket"
)

// Batch is one step of one rank. It belongs to the caller, who may keep it, change it or send it to another goroutine.
type Batch struct {
	// Epoch, Step and Rank count from 0.
	Epoch, Step, Rank int
	// Tensors holds the job's arrays by name, such as "features". "valid" is always there: it is 0 for a row that
	// must count in no loss or metric.
	Tensors map[string]Tensor
	// Strings holds the job's lists of strings by name, with one entry for each row. "keys" is always there.
	Strings map[string][]string
	// Seconds is the length of the audio in the valid rows.
	Seconds float64

	// Totals count the whole optimizer step over all ranks, less this batch's Lost.
	Totals Totals
	// Lost is what this batch lacks of its plan, because rows proved damaged or shorter than declared.
	// The step's other batches still count it in their Totals.
	Lost Totals
	// BadRows are the utterances that could not be made, and gave way to rows with valid = 0.
	BadRows []BadFile
	// BadRecordings are the damaged noises and impulse responses that rows went without.
	BadRecordings []BadFile
	// Shorter counts the rows that end a little before their trusted length, and Trimmed those that were cut to it.
	Shorter, Trimmed int
	// Notes are messages for the user, such as what a Python function has printed. The loader logs them.
	Notes []string
	// Silent counts the rows that got no noise or reverberation, because they or what they drew are all zeros.
	Silent int

	// After resumes behind this batch.
	After State

	endsEpoch bool
}

// Tensor is an array of a batch. Its first dimension is the rows, unless the job's collate says otherwise.
type Tensor struct {
	// DType is the type of the elements, by its name in safetensors: "F32", "F16", "BF16", "I64" or "I32".
	DType string
	Shape []int
	// Data holds the elements in row-major order, little-endian. [Values] gives them as numbers.
	Data []byte
}

// Totals count valid rows, and their frames and tokens. A loss is divided by one of them.
type Totals struct {
	Rows, Frames, Tokens int64
}

// BadFile is an utterance or a recording that could not be read.
type BadFile struct {
	Key, Reason string
}

// Element is a Go type that holds a tensor's elements. A uint16 holds the bits of an F16 or a BF16.
type Element interface {
	float32 | int64 | int32 | uint16
}

// Values returns the elements of a batch's tensor, padding included. They are the tensor's Data, not a copy.
// It is an error if the batch has no such tensor, or if T is not its type.
func Values[T Element](b *Batch, name string) ([]T, error) {
	tensor, ok := b.Tensors[name]
	if !ok {
		return nil, fmt.Errorf("the batch has no tensor %q, but only %q", name, slices.Sorted(maps.Keys(b.Tensors)))
	}
	var element T
	if want := goType(tensor.DType); fmt.Sprintf("%T", element) != want {
		return nil, fmt.Errorf("tensor %q is %s, so ask for %s, not %T", name, tensor.DType, want, element)
	}
	first := (*T)(unsafe.Pointer(unsafe.SliceData(tensor.Data)))
	return unsafe.Slice(first, len(tensor.Data)/int(unsafe.Sizeof(element))), nil
}

func goType(dtype string) string {
	switch dtype {
	case batch.Float32:
		return "float32"
	case batch.Int64:
		return "int64"
	case batch.Int32:
		return "int32"
	default:
		return "uint16"
	}
}

// newBatch copies the tensors out of the payload, whose memory the feed uses again.
func newBatch(received socket.Batch) (*Batch, error) {
	decoded, err := batch.Decode(received.Payload)
	if err != nil {
		return nil, err
	}
	tensors := make(map[string]Tensor, len(decoded.Tensors))
	for _, t := range decoded.Tensors {
		size := batch.ElementSize(t.DType)
		for _, extent := range t.Shape {
			size *= extent
		}
		tensors[t.Name] = Tensor{DType: t.DType, Shape: t.Shape, Data: t.AppendExpanded(make([]byte, 0, size))}
	}
	return &Batch{
		Epoch: decoded.Epoch, Step: decoded.Step, Rank: decoded.Rank,
		Tensors: tensors, Strings: decoded.Strings, Seconds: decoded.Seconds,
		Totals: Totals(decoded.Totals), Lost: Totals(decoded.Lost),
		BadRows: badFiles(decoded.BadRows), BadRecordings: badFiles(decoded.BadRecordings),
		Shorter: decoded.Shorter, Trimmed: decoded.Trimmed, Silent: decoded.Silent, Notes: decoded.Notes,
		After: State{received.After}, endsEpoch: received.Last,
	}, nil
}

func badFiles(rows []batch.BadRow) (files []BadFile) {
	for _, row := range rows {
		files = append(files, BadFile(row))
	}
	return files
}
