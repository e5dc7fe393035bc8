//go:build !amd64 || purego

package pcm

func (Layout) mixVector([]float32, []byte, []int) int { return 0 }
