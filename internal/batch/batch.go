// Package batch holds the two forms of a batch.
//
// The payload is what workers make and trainers receive: a repeated field is
// stored once and 16-bit audio as int16. The safetensors form is its expansion,
// and is what "the same bytes" refers to.
//
// A payload is little-endian: "SFBATCH", a version byte, the header's length and
// the data's offset as uint32, the header as JSON, then the tensors.
package batch

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/speechfeed/speechfeed/internal/base/recycle"
)

const (
	magic      = "SFBATCH"
	version    = 1
	prefixSize = 16
	alignment  = 64

	// MaxBytes limits one payload.
	MaxBytes = 1 << 30
)

// The element types, by their safetensors names.
const (
	Float32  = "F32"
	Float16  = "F16"
	BFloat16 = "BF16"
	Int64    = "I64"
	Int32    = "I32"
	Int16    = "I16"
)

// ElementSize returns the bytes in one element, or 0 for an unknown type.
func ElementSize(dtype string) int {
	switch dtype {
	case Int64:
		return 8
	case Float32, Int32:
		return 4
	case Float16, BFloat16, Int16:
		return 2
	default:
		return 0
	}
}

// Batch is a payload's header, with views of its tensors.
type Batch struct {
	Epoch   int                 `json:"epoch"`
	Step    int                 `json:"step"`
	Rank    int                 `json:"rank"`
	Strings map[string][]string `json:"strings"`
	Tensors []Tensor            `json:"tensors"`
	BadRows []BadRow            `json:"bad_rows,omitempty"`
	// Shorter counts the rows whose audio ends a little before their manifest says, and
	// Trimmed those that lost the few samples by which it had rounded their length down.
	Shorter int `json:"shorter,omitempty"`
	Trimmed int `json:"trimmed,omitempty"`
	// Silent counts the rows that got no noise or reverberation, as they or what they drew are all zeros.
	Silent int `json:"silent,omitempty"`
	// BadRecordings are the damaged noises and impulse responses that rows went without.
	BadRecordings []BadRow `json:"bad_recordings,omitempty"`
	// Notes are messages for the user, such as what a Python function has printed.
	Notes []string `json:"notes,omitempty"`
	// Seconds is the audio in the valid rows, as it was read.
	Seconds float64 `json:"seconds"`
	// Totals are those of the plan, less Lost.
	Totals Totals `json:"totals"`
	// Lost is what this batch lacks of its planned share, as rows proved damaged or shorter than declared.
	// The step's other batches cannot know of it, so a trainer that wants exact totals sums it over them.
	Lost Totals `json:"lost,omitzero"`
}

// Totals count the valid rows of a whole optimizer step, over all ranks.
type Totals struct {
	Rows   int64 `json:"rows"`
	Frames int64 `json:"frames"`
	Tokens int64 `json:"tokens"`
}

// Plus returns the sum of two totals.
func (t Totals) Plus(other Totals) Totals {
	return Totals{t.Rows + other.Rows, t.Frames + other.Frames, t.Tokens + other.Tokens}
}

// Minus returns the difference of two totals.
func (t Totals) Minus(other Totals) Totals {
	return Totals{t.Rows - other.Rows, t.Frames - other.Frames, t.Tokens - other.Tokens}
}

// Tensor is one field. Tensors with one offset and size share their data.
type Tensor struct {
	Name   string `json:"name"`
	DType  string `json:"dtype"`
	Shape  []int  `json:"shape"`
	Offset int    `json:"offset"`
	Size   int    `json:"size"`
	// Stored is Int16 where float32 samples travel as 32768 times their value.
	Stored string `json:"stored,omitempty"`

	// SameAs names an earlier tensor that this one repeats; only Allocate reads it.
	SameAs string `json:"-"`
	Data   []byte `json:"-"`
}

// BadRow is an utterance that could not be made and was replaced, or a recording that could not be read.
type BadRow struct {
	Key    string `json:"key"`
	Reason string `json:"reason"`
}

// Keys returns the utterances' keys, row by row.
func (b *Batch) Keys() []string { return b.Strings["keys"] }

// Tensor returns the named tensor, or nil.
func (b *Batch) Tensor(name string) *Tensor {
	for i := range b.Tensors {
		if b.Tensors[i].Name == name {
			return &b.Tensors[i]
		}
	}
	return nil
}

// storedSize is negative for an unknown type, and over MaxBytes without overflowing.
func (t *Tensor) storedSize() float64 {
	size := float64(ElementSize(t.DType))
	if t.Stored == Int16 && t.DType == Float32 {
		size = 2
	} else if size == 0 || t.Stored != "" {
		return -1
	}
	for _, extent := range t.Shape {
		if extent < 0 {
			return -1
		}
		size = math.Min(size*float64(extent), math.MaxInt64/2)
	}
	return size
}

// Allocate lays b out in a buffer from memory, and points each tensor's Data
// at its place. The caller fills all of each Data.
func (b *Batch) Allocate(memory recycle.Memory) (payload []byte, err error) {
	dataSize := 0
	for i := range b.Tensors {
		t := &b.Tensors[i]
		if t.SameAs != "" {
			original := b.Tensor(t.SameAs)
			t.Offset, t.Size = original.Offset, original.Size
			continue
		}
		size := t.storedSize()
		if float64(dataSize)+size > MaxBytes {
			return nil, fmt.Errorf("field %s of shape %v takes the batch past the limit of %d MiB: make batches smaller",
				t.Name, t.Shape, MaxBytes>>20)
		}
		t.Offset, t.Size = dataSize, int(size)
		// An empty tensor still takes room, so that only repeats share an offset.
		dataSize += align(max(t.Size, 1))
	}
	header, err := json.Marshal(b)
	if err != nil {
		return nil, err
	}
	dataStart := align(prefixSize + len(header))
	payload = memory.Get(dataStart + dataSize)[:dataStart+dataSize]
	putHeader(payload[:dataStart], header)
	data := payload[dataStart:]
	for i := range b.Tensors {
		t := &b.Tensors[i]
		t.Data = data[t.Offset:][:t.Size]
		clear(data[t.Offset:][t.Size:align(max(t.Size, 1))])
	}
	return payload, nil
}

// putHeader fills all that comes before the data.
func putHeader(front, header []byte) {
	filled := append(append(front[:0], magic...), version)
	filled = binary.LittleEndian.AppendUint32(filled, uint32(len(header)))
	filled = binary.LittleEndian.AppendUint32(filled, uint32(len(front)))
	clear(front[len(append(filled, header...)):])
}

// Amend changes a payload's header, other than its tensors, for what showed only once they were filled.
// It returns a new payload from memory, and leaves the old one as it is.
func Amend(payload []byte, memory recycle.Memory, change func(*Batch)) ([]byte, error) {
	b, err := Decode(payload)
	if err != nil {
		return nil, err
	}
	change(b)
	header, err := json.Marshal(b)
	if err != nil {
		return nil, err
	}
	dataStart, data := align(prefixSize+len(header)), payload[binary.LittleEndian.Uint32(payload[12:]):]
	amended := memory.Get(dataStart + len(data))[:dataStart]
	putHeader(amended, header)
	return append(amended, data...), nil
}

// Decode reads a payload's header. The tensors' Data are views of payload.
func Decode(payload []byte) (*Batch, error) {
	if len(payload) < prefixSize || string(payload[:len(magic)]) != magic {
		return nil, errors.New("not a speechfeed batch")
	}
	if got := payload[len(magic)]; got != version {
		return nil, fmt.Errorf("the batch has format version %d, but this build reads %d: upgrade it", got, version)
	}
	headerEnd := prefixSize + int(binary.LittleEndian.Uint32(payload[8:]))
	dataStart := int(binary.LittleEndian.Uint32(payload[12:]))
	if headerEnd > dataStart || dataStart > len(payload) {
		return nil, errors.New("the batch is cut short")
	}
	b := new(Batch)
	// The payload may lie in memory that a trainer can write, and a parser may panic if its input changes.
	if err := json.Unmarshal(slices.Clone(payload[prefixSize:headerEnd]), b); err != nil {
		return nil, fmt.Errorf("the batch's header is damaged: %w", err)
	}
	data := payload[dataStart:]
	for i := range b.Tensors {
		t := &b.Tensors[i]
		if t.Size < 0 || t.storedSize() != float64(t.Size) || t.Offset < 0 || t.Offset > len(data)-t.Size {
			return nil, fmt.Errorf("the batch's field %q does not match its data", t.Name)
		}
		t.Data = data[t.Offset:][:t.Size]
	}
	return b, nil
}

func align(size int) int {
	return (size + alignment - 1) / alignment * alignment
}
