// Package dsp does the arithmetic on audio: spectral features, resampling, mixing, convolution,
// loudness, and the inner loops of the decoders.
//
// For features, build the tables once with [NewFbank], [NewMel] or [NewWhisper]. Then make room for
// Frames(len(x)) rows of Width() values, and call Compute. [Resample], [ChangeSpeed] and [Convolve]
// keep their tables themselves, and fill as many samples as dst has. All of these are safe for
// concurrent use, and allocate nothing once their tables and scratch memory exist. The types for
// decoders, such as [FLACLanes] and [MP3Synthesis], hold a stream's state and serve one goroutine.
//
// # Lanes
//
// The work is done by kernels for AVX-512, AVX2, NEON or plain Go, chosen when the program starts.
// A vector is one value for each of their 16, 8, 4 or 1 lanes. Each lane has a job of its own, such
// as one frame of a spectrogram, and no sum runs across lanes. So a caller turns rows into lanes,
// runs kernels, and turns the lanes back into rows. Kernels check no bounds: their callers do.
//
// # Equal bits
//
// The command in gen writes every kernel from one description, so all CPUs give the same bits, and a
// change to any result must raise the output version. Code that builds tables must keep to that too.
// Where it converts a product to its own type, as in float64(a*b), that stops the compiler from
// fusing the product with a sum on CPUs that can.
package dsp

//go:generate go run -C gen . ..
