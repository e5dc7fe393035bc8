// Package dsp computes spectral features, and resamples, mixes and convolves audio.
//
// The work runs on AVX-512, AVX2, NEON or plain Go kernels, chosen when the
// program starts. All come from one description and give the same bits, so a
// change to any result must raise the output version. Everything here is safe
// for concurrent use, and allocates nothing once its tables and scratch exist.
package dsp

//go:generate go run -C gen . ..
