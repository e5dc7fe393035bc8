//go:build !amd64 || purego

package array

func readFours(dst []float32, data []byte, cursor *usualCursor, t *usualTables) (done int) {
	return readFoursGo(dst, data, cursor, t)
}
