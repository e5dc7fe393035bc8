package array

import (
	"math"
	"slices"
)

// PackFloats stores numbers as a [Reader] reads them, for an array that lies in no file.
func PackFloats(values []float32) (stored string, encoding Encoding) {
	data := make([]byte, 0, 4*len(values))
	for _, value := range values {
		data = le.AppendUint32(data, math.Float32bits(value))
	}
	return string(data), typeFloat32
}

// PackInts is [PackFloats] for integers. It takes the narrowest encoding that holds them all.
func PackInts(values []int64) (stored string, encoding Encoding) {
	encoding = typeUint8
	if len(values) > 0 {
		encoding = narrowestFor(slices.Min(values), slices.Max(values))
	}
	width := encoding.width()
	data := make([]byte, 0, width*len(values)+8)
	for _, value := range values {
		data = le.AppendUint64(data, uint64(value))[:len(data)+width]
	}
	return string(data), encoding
}

func narrowestFor(least, most int64) Encoding {
	for _, pair := range [...]struct{ unsigned, signed Encoding }{{typeUint8, typeInt8}, {typeUint16, typeInt16}, {typeUint32, typeInt32}} {
		switch count := int64(1) << (8 * pair.signed.width()); {
		case least >= 0 && most < count:
			return pair.unsigned
		case least >= -count/2 && most < count/2:
			return pair.signed
		}
	}
	return typeInt64
}
