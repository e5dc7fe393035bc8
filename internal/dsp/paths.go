package dsp

// active is the fastest set of kernels that this CPU runs.
var active = supportedKernels()[0]

// VectorPath names the kernels in use: "avx512", "avx2", "neon" or "go".
func VectorPath() string { return active.name }

// greater and lesser return b if either value is NaN, as the vector instructions do.
func greater(a, b float32) float32 {
	if a > b {
		return a
	}
	return b
}

func lesser(a, b float32) float32 {
	if a < b {
		return a
	}
	return b
}
