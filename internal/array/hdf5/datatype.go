package hdf5

import "github.com/speechfeed/speechfeed/internal/array/internal/file"

// Type is an integer of 1, 2, 4 or 8 bytes, or an IEEE float of 2, 4 or 8.
type Type struct {
	Kind      byte // NumPy's letter: 'i', 'u' or 'f'.
	Width     int  // In bytes.
	BigEndian bool
}

// floatClass follows the class of integers, and precedes all that we lack.
const floatClass = 1

var classNames = [...]string{
	"integer", "floating-point", "time", "string", "bit field", "opaque", "compound or complex",
	"reference", "enum or bool", "variable-length or string", "array", "complex",
}

// exponentBits tells IEEE floats from others of the same width, such as bfloat16.
var exponentBits = map[int]int{2: 5, 4: 8, 8: 11}

func (f *File) datatype(m message) (Type, error) {
	head, err := f.body(m, 8)
	if err != nil {
		return Type{}, err
	}
	class, flags, width := int(head[0]&0x0f), head[1], int(le.Uint32(head[4:]))
	if class >= len(classNames) {
		return Type{}, damaged("datatype", m.address)
	}
	if class > floatClass {
		return Type{}, file.Unsupported("%s datatypes are not supported: store integers or floats", classNames[class])
	}
	body, err := f.body(m, 16)
	if err != nil {
		return Type{}, err
	}
	const bigEndian, signed, vaxOrder = 0x01, 0x08, 0x40
	t := Type{Kind: 'u', Width: width, BigEndian: flags&bigEndian != 0}
	firstBit, bits := le.Uint16(body[8:]), int(le.Uint16(body[10:]))
	usual := firstBit == 0 && bits == 8*width && (width == 1 || width == 2 || width == 4 || width == 8)
	if class == floatClass {
		t.Kind = 'f'
		usual = usual && width > 1 && flags&vaxOrder == 0 && int(body[13]) == exponentBits[width]
	} else if flags&signed != 0 {
		t.Kind = 'i'
	}
	if !usual {
		return Type{}, file.Unsupported("this %d-bit %s datatype is not supported: store whole-byte integers, float16, float32 or float64",
			bits, classNames[class])
	}
	return t, nil
}
