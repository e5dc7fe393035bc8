//go:build !amd64 || purego

package flac

func riceRun(dst []int32, data []byte, pos, k int) (n, end int) { return riceRunGo(dst, data, pos, k) }

func crc16(b []byte) uint16 { return crc16Go(0, b) }

func toFloat(dst []float32, row []int32) { toFloatGo(dst, row) }

func addFloat(dst []float32, row []int32, divisor float32) { addFloatGo(dst, row, divisor) }

func splitSide(base, side []int32, shift int, mask int32) { splitSideGo(base, side, shift, mask) }

func restoreGroup(group []*subframe) {
	for _, s := range group {
		s.restoreGo()
	}
}
