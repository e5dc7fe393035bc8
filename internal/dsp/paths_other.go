//go:build !(amd64 || arm64) || purego

package dsp

func supportedKernels() []*kernels { return []*kernels{&goKernels} }
