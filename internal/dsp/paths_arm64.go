//go:build !purego

package dsp

func supportedKernels() []*kernels { return []*kernels{&neonKernels, &goKernels} }
