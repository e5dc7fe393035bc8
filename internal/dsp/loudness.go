package dsp

import (
	"math"
	"slices"
)

// The constants of ITU-R BS.1770.
const (
	// A block is what the gates keep or drop. Blocks start a quarter of their length apart.
	blockSeconds, quartersInBlock = 0.4, 4
	// loudnessOffset is the loudness, in LUFS, of a weighted signal whose mean square is 1.
	loudnessOffset = -0.691
	// A block counts if it reaches absoluteGate, in LUFS, and has over relativeGate of the mean power of those that do.
	absoluteGate, relativeGate = -70, 0.1
	// surroundWeight multiplies the power of the fourth and the fifth channel.
	surroundWeight = 1.41
)

// A LoudnessMeter measures integrated loudness by ITU-R BS.1770, with the filters that pyloudnorm designs for each rate.
// It is safe for concurrent use.
type LoudnessMeter struct {
	rate float64
	// coefficients are those of the kernel kWeight.
	coefficients [7]float32
	// The filters are recursive, but forget quickly. So each lane filters its own stretch of samples,
	// after it has run through the settle samples before them. Both counts are multiples of four.
	stretch, settle int
}

// NewLoudnessMeter designs the filters for a positive rate. It leaves out one whose corner is not below half the rate.
func NewLoudnessMeter(rate int) *LoudnessMeter {
	const highPassHertz, shelfHertz, shelfDecibels = 38, 1500, 4
	// By then the high pass has forgotten all but a millionth of where it started.
	const settleSeconds = 0.07
	m := &LoudnessMeter{rate: float64(rate)}
	m.settle = roundUp(int(math.Ceil(settleSeconds*m.rate)), 4)
	m.stretch = 2 * m.settle

	warped := func(hertz float64) float64 {
		if 2*hertz >= m.rate {
			return 0
		}
		return math.Tan(math.Pi * hertz / m.rate)
	}
	highPass, shelf, root := warped(highPassHertz), warped(shelfHertz), Amplitude(shelfDecibels/2)
	if shelf == 0 {
		root = 1
	}
	shelf = float64(shelf * math.Sqrt(root))
	a1, gain, top := 1/(1+float64(shelf*(shelf+math.Sqrt2))), 1/((1+highPass)*(1+highPass)), float64(root*root)
	for i, c := range [...]float64{
		2 * highPass / (1 + highPass), a1, shelf * a1, shelf * shelf * a1,
		gain * top, gain * math.Sqrt2 * (root - top), gain * (1 - top),
	} {
		m.coefficients[i] = float32(c)
	}
	return m
}

// TooShort reports whether so many samples last less than one block of 0.4 seconds, and so have no loudness.
func (m *LoudnessMeter) TooShort(samples int) bool { return float64(samples) < blockSeconds*m.rate }

// Measure returns the loudness in LUFS, to about 1e-5, of finite channels in the order left, right, centre, left surround
// and right surround. Any further ones count as the first does. It reports false if they are too short, or if no block
// reaches -70 LUFS.
func (m *LoudnessMeter) Measure(channels ...[]float32) (lufs float64, ok bool) {
	samples := 0
	for _, x := range channels {
		samples = max(samples, len(x))
	}
	if m.TooShort(samples) {
		return 0, false
	}
	w := borrowWorkspace()
	defer w.release()
	blocks := int(math.RoundToEven((float64(samples)/m.rate-blockSeconds)/(blockSeconds/quartersInBlock))) + 1
	quarters := w.zeroTotals(blocks + quartersInBlock - 1)
	for i, x := range channels {
		weight := 1.0
		if i == 3 || i == 4 {
			weight = surroundWeight
		}
		m.addEnergies(w, quarters, x, weight)
	}
	powers := quarters[:blocks]
	for j := range powers {
		powers[j] = (quarters[j] + quarters[j+1] + quarters[j+2] + quarters[j+3]) / (blockSeconds * m.rate)
	}

	audible := Amplitude(2 * (absoluteGate - loudnessOffset))
	powers = slices.DeleteFunc(powers, func(power float64) bool { return power < audible })
	if len(powers) == 0 {
		return 0, false
	}
	background := relativeGate * meanOf(powers)
	powers = slices.DeleteFunc(powers, func(power float64) bool { return power <= background })
	return loudnessOffset + float64(10*math.Log10(meanOf(powers))), true
}

// addEnergies adds to each quarter of a block the sum of the squares of its filtered samples, times weight.
func (m *LoudnessMeter) addEnergies(w *workspace, quarters []float64, x []float32, weight float64) {
	// A group has as many stretches on every path, so that the sums are split at the same samples.
	group, quarter := maxLanes*m.stretch, 0
	filtered := w.filtered.floats(group)
	for start := 0; start < len(x); start += group {
		end := min(start+group, len(x))
		for at := start; at < end; at += w.lanes * m.stretch {
			rows := w.stretch(x, at-m.settle, m.settle+w.lanes*m.stretch)
			w.kWeight(filtered[at-start:], rows, m.coefficients[:], m.stretch, m.settle/4, m.stretch/4)
		}
		for at := start; at < end && quarter < len(quarters); {
			edge := m.quarterStart(quarter + 1)
			next := min(edge, end)
			quarters[quarter] += float64(weight * w.level(filtered[at-start:next-start]).Energy)
			if next == edge {
				quarter++
			}
			at = next
		}
	}
}

// quarterStart rounds as pyloudnorm does, which puts some edges one sample early.
func (m *LoudnessMeter) quarterStart(quarter int) int {
	return int(blockSeconds * (float64(quarter) / quartersInBlock) * m.rate)
}

func meanOf(values []float64) float64 {
	sum := 0.0
	for _, v := range values {
		sum += v
	}
	return sum / float64(len(values))
}
