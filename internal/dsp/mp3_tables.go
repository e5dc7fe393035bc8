package dsp

import (
	"math"
	"sync"
)

// synthesisTables hold the constants of ISO/IEC 11172-3 as the kernels read them.
type synthesisTables struct {
	// turns[n] cancels the aliases among the lowest n subbands.
	turns     [subbands + 1][]float32
	windows   [4][]float32 // by block type
	signs     []float32
	polyphase []float32
}

var mp3Tables = sync.OnceValue(func() *synthesisTables {
	t := &synthesisTables{signs: make([]float32, subbands), polyphase: polyphaseWindow()}
	for subband := range t.signs {
		t.signs[subband] = float32(1 - subband%2*2)
	}
	for _, n := range [...]int{2, 4, subbands} {
		t.turns[n] = aliasTurns(n)
	}
	for block := range StopBlock + 1 {
		size := 2 * granuleRows
		if block == ShortBlocks {
			size /= 3
		}
		for i := range size {
			weight := float32(blockWindow(block, i))
			if i >= size/4 { // The inverse MDCT negates these.
				weight = -weight
			}
			t.windows[block] = append(t.windows[block], weight)
		}
	}
	return t
})

var aliasSlopes = [...]float64{-0.6, -0.535, -0.33, -0.185, -0.095, -0.041, -0.0142, -0.0037}

func aliasTurns(n int) []float32 {
	turns := make([]float32, 2*len(aliasSlopes)*subbands)
	for i, slope := range aliasSlopes {
		cosines, sines := turns[2*i*subbands:], turns[(2*i+1)*subbands:]
		for subband := range subbands {
			cosines[subband] = 1
			if subband < n-1 {
				sin, cos := math.Sincos(math.Atan(slope))
				cosines[subband], sines[subband] = float32(cos), float32(sin)
			}
		}
	}
	return turns
}

func blockWindow(block BlockType, i int) float64 {
	switch {
	case block == ShortBlocks:
		return math.Sin(math.Pi * float64(2*i+1) / 24)
	case block == StopBlock:
		return blockWindow(StartBlock, 35-i)
	case block == LongBlock || i < 18:
		return math.Sin(math.Pi * float64(2*i+1) / 72)
	case i < 24:
		return 1
	case i < 30:
		return blockWindow(ShortBlocks, i-18)
	default:
		return 0
	}
}

// polyphaseWindow has a row for each slot, oldest first, with the signs that modulateSlots leaves out.
func polyphaseWindow() (window []float32) {
	for age := pastSlots; age >= 0; age-- {
		for n := age * subbands; n < (age+1)*subbands; n++ {
			weight := prototypeTap(n)
			switch phase := (n + 16) % 128; {
			case phase%64 == 32:
				weight = 0
			case phase > 32 && phase < 96:
				weight = -weight
			}
			window = append(window, weight)
		}
	}
	return window
}

// prototypeTap is tap n of the 512 of the low-pass filter that each subband shifts.
func prototypeTap(n int) float32 { return float32(prototype[min(n, 512-n)]) / (1 << 16) }

var prototype = [257]int32{
	0, -1, -1, -1, -1, -1, -1, -2, -2, -2, -2, -3, -3, -4, -4, -5,
	-5, -6, -7, -7, -8, -9, -10, -11, -13, -14, -16, -17, -19, -21, -24, -26,
	-29, -31, -35, -38, -41, -45, -49, -53, -58, -63, -68, -73, -79, -85, -91, -97,
	-104, -111, -117, -125, -132, -139, -147, -154, -161, -169, -176, -183, -190, -196, -202, -208,
	-213, -218, -222, -225, -227, -228, -228, -227, -224, -221, -215, -208, -200, -189, -177, -163,
	-146, -127, -106, -83, -57, -29, 2, 36, 72, 111, 153, 197, 244, 294, 347, 401,
	459, 519, 581, 645, 711, 779, 848, 919, 991, 1064, 1137, 1210, 1283, 1356, 1428, 1498,
	1567, 1634, 1698, 1759, 1817, 1870, 1919, 1962, 2001, 2032, 2057, 2075, 2085, 2087, 2080, 2063,
	2037, 2000, 1952, 1893, 1822, 1739, 1644, 1535, 1414, 1280, 1131, 970, 794, 605, 402, 185,
	-45, -288, -545, -814, -1095, -1388, -1692, -2006, -2330, -2663, -3004, -3351, -3705, -4063, -4425, -4788,
	-5153, -5517, -5879, -6237, -6589, -6935, -7271, -7597, -7910, -8209, -8491, -8755, -8998, -9219, -9416, -9585,
	-9727, -9838, -9916, -9959, -9966, -9935, -9863, -9750, -9592, -9389, -9139, -8840, -8492, -8092, -7640, -7134,
	-6574, -5959, -5288, -4561, -3776, -2935, -2037, -1082, -70, 998, 2122, 3300, 4533, 5818, 7154, 8540,
	9975, 11455, 12980, 14548, 16155, 17799, 19478, 21189, 22929, 24694, 26482, 28289, 30112, 31947, 33791, 35640,
	37489, 39336, 41176, 43006, 44821, 46617, 48390, 50137, 51853, 53534, 55178, 56778, 58333, 59838, 61289, 62684,
	64019, 65290, 66494, 67629, 68692, 69679, 70590, 71420, 72169, 72835, 73415, 73908, 74313, 74630, 74856, 74992,
	75038,
}
