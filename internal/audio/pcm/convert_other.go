//go:build !amd64 || purego

package pcm

func int16Vector([]float32, []byte, int) int { return 0 }
