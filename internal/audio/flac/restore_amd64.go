//go:build !purego

package flac

// wideLanes is how many 64-bit sums a vector holds.
const wideLanes = lanes / 2

// laneSet is a group of subframes as the assembly wants it.
type laneSet struct {
	rows    [lanes]*int32
	samples int // to restore in every row; a positive multiple of 4
	taps    int // the rows of coefs in use
	shift   [lanes]int32
	scale   [lanes]int32 // 1 << shift
	justify [lanes]int32 // the shift that makes a sample fill 32 bits
	coefs   [maxOrder][lanes]int32
}

// restoreGroup restores up to eight subframes that are all narrow, or all not.
func restoreGroup(group []*subframe) {
	switch {
	case !vector:
		for _, s := range group {
			s.restoreGo()
		}
	case group[0].narrow():
		restoreNarrow(group)
	default:
		for i := 0; i < len(group); i += wideLanes {
			restoreWide(group[i:min(i+wideLanes, len(group))])
		}
	}
}

// restoreNarrow packs two 16-bit coefficients a lane. Here and in restoreWide,
// spare lanes repeat a subframe, and so write the same samples again.
func restoreNarrow(group []*subframe) {
	var set laneSet
	for lane := range lanes {
		s := group[min(lane, len(group)-1)]
		pairs := (s.order + 1) / 2
		for j := range pairs {
			set.coefs[j][lane] = s.coefs[2*j]&0xFFFF | s.coefs[2*j+1]<<16
		}
		set.shift[lane], set.justify[lane] = int32(s.shift), int32(32-s.depth)
		set.taps = max(set.taps, pairs)
	}
	set.setRows(group)
	restoreNarrowAVX2(&set)
}

// restoreWide uses the low half of each 64-bit lane.
func restoreWide(group []*subframe) {
	var set laneSet
	for lane := range wideLanes {
		s := group[min(lane, len(group)-1)]
		for j, c := range s.coefs[:s.order] {
			set.coefs[j][2*lane] = c
		}
		set.shift[2*lane], set.scale[2*lane], set.justify[2*lane] = int32(s.shift), 1<<s.shift, int32(32-s.depth)
		set.taps = max(set.taps, s.order)
	}
	set.setRows(group)
	restoreWideAVX2(&set)
}

// setRows makes every lane run as far as the longest, through its row's spare room.
func (set *laneSet) setRows(group []*subframe) {
	for _, s := range group {
		set.samples = max(set.samples, (s.samples+3)&^3)
	}
	for lane := range set.rows {
		row := group[min(lane, len(group)-1)].row
		set.rows[lane] = &row[:set.samples][0]
	}
}

//go:noescape
func restoreNarrowAVX2(set *laneSet)

//go:noescape
func restoreWideAVX2(set *laneSet)
