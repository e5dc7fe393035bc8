package batch

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"math"
	"slices"
	"strconv"
)

// Safetensors returns the batch as a safetensors document, with every field
// written out. Lists of strings are JSON in its metadata.
func (b *Batch) Safetensors() []byte {
	metadata := map[string]string{
		"epoch": strconv.Itoa(b.Epoch),
		"step":  strconv.Itoa(b.Step),
		"rank":  strconv.Itoa(b.Rank),

		"step_rows":   strconv.FormatInt(b.Totals.Rows, 10),
		"step_frames": strconv.FormatInt(b.Totals.Frames, 10),
		"step_tokens": strconv.FormatInt(b.Totals.Tokens, 10),
	}
	for name, texts := range b.Strings {
		metadata[name] = string(mustJSON(texts))
	}
	entries := map[string]any{"__metadata__": metadata}

	// The format allows no gaps, so the widest types go first to stay aligned.
	tensors := slices.SortedStableFunc(slices.Values(b.Tensors), func(a, b Tensor) int {
		return cmp.Compare(ElementSize(b.DType), ElementSize(a.DType))
	})
	dataSize := 0
	for _, t := range tensors {
		size := t.Size
		if t.Stored == Int16 {
			size *= 2
		}
		entries[t.Name] = map[string]any{"dtype": t.DType, "shape": t.Shape, "data_offsets": []int{dataSize, dataSize + size}}
		dataSize += size
	}
	header := mustJSON(entries)
	for len(header)%8 != 0 {
		header = append(header, ' ')
	}

	document := make([]byte, 0, 8+len(header)+dataSize)
	document = binary.LittleEndian.AppendUint64(document, uint64(len(header)))
	document = append(document, header...)
	for _, t := range tensors {
		document = t.AppendExpanded(document)
	}
	return document
}

// AppendExpanded appends the tensor's data in its declared type.
func (t *Tensor) AppendExpanded(out []byte) []byte {
	if t.Stored != Int16 {
		return append(out, t.Data...)
	}
	for i := 0; i < len(t.Data); i += 2 {
		sample := float32(int16(binary.LittleEndian.Uint16(t.Data[i:]))) / 32768
		out = binary.LittleEndian.AppendUint32(out, math.Float32bits(sample))
	}
	return out
}

func mustJSON(value any) []byte {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err) // Only strings and integers come here.
	}
	return encoded
}
