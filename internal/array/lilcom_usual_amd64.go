//go:build !purego

package array

import "golang.org/x/sys/cpu"

func readFours(dst []float32, data []byte, cursor *usualCursor, t *usualTables) (done int) {
	if cpu.X86.HasBMI2 {
		return readFoursBMI2(dst, data, cursor, t)
	}
	return readFoursGo(dst, data, cursor, t)
}

// No bits can lead this outside its slices or the tables.
//
//go:noescape
func readFoursBMI2(dst []float32, data []byte, cursor *usualCursor, t *usualTables) (done int)
