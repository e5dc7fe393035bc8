package featurize

import "github.com/speechfeed/speechfeed/pkg/example"

// padToHop mirrors audio at both ends, evenly, to a whole number of hops and a
// margin on each side. The edge sample is not repeated. With a margin of half
// of what a frame has beyond its hop, there is then exactly one frame a hop.
type padToHop struct {
	// Value names the audio.
	Value string `yaml:"value"`
	// Hop is the samples in a hop.
	Hop int `yaml:"hop_length"`
	// Margin is the further samples on each side.
	Margin int `yaml:"margin"`

	audio Slot
}

func defaultPadToHop() Stage { return &padToHop{Value: audioValue, Hop: 256} }

func (s *padToHop) Setup(b *Binder) {
	s.audio = b.Edit(s.Value, Audio)
	b.Shifts(s.audio)
	requireWithin(b, "hop_length", s.Hop, 1, maxHop)
	requireWithin(b, "margin", s.Margin, 0, maxHop)
}

func (s *padToHop) padded(length int) int { return (length+s.Hop-1)/s.Hop*s.Hop + 2*s.Margin }

func (s *padToHop) Predict(r *Row, _ Draws) error {
	v := s.audio.In(r)
	if v.Length == 0 {
		return &Unusable{Reason: "has no samples to mirror"}
	}
	v.Length = s.padded(v.Length)
	return nil
}

func (s *padToHop) Apply(r *Row, _ Draws) error {
	v := s.audio.In(r)
	before, after := v.Rewrite(s.padded(v.Length))
	front := (len(after) - len(before)) / 2
	copy(after[front:], before)
	for i := range front {
		after[i] = before[example.Mirrored(front-i, len(before))]
	}
	for i := front + len(before); i < len(after); i++ {
		after[i] = before[example.Mirrored(i-front, len(before))]
	}
	return nil
}
