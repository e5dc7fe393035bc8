package dsp

import "github.com/speechfeed/speechfeed/internal/base/rng"

// ditherOverrun is the room that a frame needs at its end, as dither comes in sixes.
const ditherOverrun = 6

// addDither adds normal noise to n vectors. It draws once for each lane, in order,
// so the noise of a run of frames does not depend on the number of lanes.
func (w *workspace) addDither(frame []float32, n int, deviation float32, noise *rng.Stream) {
	for lane := range w.lanes {
		key := noise.Uint64()
		w.keys[lane], w.keys[w.lanes+lane] = uint32(key), uint32(key>>32)
	}
	w.dither(frame, w.keys[:], ceilDiv(n, ditherOverrun), deviation)
}

// Dither stores x plus normal noise in dst, which must not overlap it. The key decides the noise.
func Dither(dst, x []float32, deviation float32, key uint64) {
	const run = 40 * ditherOverrun // The samples that one lane makes at a time.
	w := borrowWorkspace()
	defer w.release()
	noise, runs := rng.New(key), w.vectors(&w.frame, run)
	for at := 0; at < len(x); at += len(runs) {
		end := min(at+len(runs), len(x))
		clear(runs)
		w.addDither(runs, run, deviation, &noise)
		w.storeRows(dst[at:end], runs, run)
		AddScaled(dst[at:end], x[at:end], 1)
	}
}
