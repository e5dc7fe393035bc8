// Package rawbytes shows numbers as the bytes that hold them, so that they are read and written without a copy.
package rawbytes

import "unsafe"

// Of returns the memory of numbers, in the machine's byte order.
func Of[T uint32 | int64 | float32](numbers []T) []byte {
	var one T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(numbers))), len(numbers)*int(unsafe.Sizeof(one)))
}
