// Package dsp computes spectral features and resamples audio.
package dsp
