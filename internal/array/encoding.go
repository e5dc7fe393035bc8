package array

// Encoding says how an array's values are stored: an element type in the low
// byte, and flags above it. Catalogs store it, so no value may change its
// meaning. Zero is not an encoding, and is left to callers.
type Encoding uint16

const (
	typeInt8    Encoding = 1
	typeInt16   Encoding = 2
	typeInt32   Encoding = 3
	typeInt64   Encoding = 4
	typeUint8   Encoding = 5
	typeUint16  Encoding = 6
	typeUint32  Encoding = 7
	typeUint64  Encoding = 8
	typeFloat16 Encoding = 9
	typeFloat32 Encoding = 10
	typeFloat64 Encoding = 11
	kaldiCM     Encoding = 12
	kaldiCM2    Encoding = 13
	kaldiCM3    Encoding = 14

	bigEndian   Encoding = 1 << 8
	columnMajor Encoding = 1 << 9
	deflatedNPY Encoding = 1 << 10 // The range is a whole npy file, deflated.
)

// numberTypes is keyed by NumPy's letter for the kind and the width in bytes.
var numberTypes = map[string]Encoding{
	"i1": typeInt8, "i2": typeInt16, "i4": typeInt32, "i8": typeInt64,
	"u1": typeUint8, "u2": typeUint16, "u4": typeUint32, "u8": typeUint64,
	"f2": typeFloat16, "f4": typeFloat32, "f8": typeFloat64,
}

// Integer reports whether the values are integers.
func (e Encoding) Integer() bool { return typeInt8 <= e.element() && e.element() <= typeUint64 }

// element is e without the known flags.
func (e Encoding) element() Encoding { return e &^ (bigEndian | columnMajor | deflatedNPY) }

// width is the size of one value in bytes, or 0 if e is not an encoding.
func (e Encoding) width() int {
	switch e.element() {
	case typeInt8, typeUint8, kaldiCM, kaldiCM3:
		return 1
	case typeInt16, typeUint16, typeFloat16, kaldiCM2:
		return 2
	case typeInt32, typeUint32, typeFloat32:
		return 4
	case typeInt64, typeUint64, typeFloat64:
		return 8
	}
	return 0
}
