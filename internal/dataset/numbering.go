package dataset

// A numbering numbers values from 0, in order of appearance.
type numbering[K comparable] map[K]uint32

// of returns a value's number, which is the next one if the value is new.
func (n numbering[K]) of(value K) uint32 {
	number, known := n[value]
	if !known {
		number = uint32(len(n))
		n[value] = number
	}
	return number
}
