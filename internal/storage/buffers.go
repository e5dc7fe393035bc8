package storage

import (
	"math/bits"
	"sync"
)

// buffers holds slices by the logarithm of their capacity.
var buffers [64]sync.Pool

func takeBuffer(size int64) *[]byte {
	class := bits.Len64(uint64(size - 1))
	buffer, ok := buffers[class].Get().(*[]byte)
	if !ok {
		buffer = new(make([]byte, 1<<class))
	}
	*buffer = (*buffer)[:size]
	return buffer
}

func giveBuffer(buffer *[]byte) { buffers[bits.Len(uint(cap(*buffer)-1))].Put(buffer) }
