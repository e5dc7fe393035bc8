//go:build !amd64 || purego

package dsp

func supportedKernels() []*kernels { return []*kernels{&goKernels} }
