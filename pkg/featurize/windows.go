package featurize

import (
	"errors"

	"github.com/speechfeed/speechfeed/pkg/example"
)

// windows makes a row of the plan from each window of a recording, with the keys `KEY-0`, `KEY-1` and so on. It cuts everything on the
// timeline. Windows start every `hop` until one reaches the end. Only a window's stretch is read and decoded, unless
// another stage than `resample` comes first. Such stages draw once for the whole recording.
type windows struct {
	excerpt
	// Hop is the seconds from one window's start to the next. The default is a window's length.
	Hop float64 `yaml:"hop"`
}

func defaultWindows() Stage { return &windows{} }

var errPastLastWindow = &Unusable{Reason: "windows past the end of their recording, as it is at this draw", Expected: true}

// IsEmptyWindow reports whether an error of [Pipeline.Predict] only says that a recording ends before one of
// its later windows has a frame. Nothing is then wrong with the recording, and none of its speech is lost.
func IsEmptyWindow(piece int, err error) bool {
	return piece > 0 && (errors.Is(err, errPastLastWindow) || errors.Is(err, errShorterThanFrame))
}

func (s *windows) Setup(b *Binder) {
	s.bind(b)
	b.splits("seconds")
	if s.Hop != 0 {
		requireWithin(b, "hop", s.Hop, minExcerptSeconds, maxExcerptSeconds)
	}
	b.Require(!b.info(s.timeline.members[0].Slot).List, "value", "is a list, whose items have different numbers of windows: use chunk")
	for _, earlier := range b.pipeline.steps {
		for ; earlier != nil; earlier = earlier.parent {
			earlier.sharesDraws = true
		}
	}
}

func (s *windows) hop(r *Row) float64 {
	if s.Hop == 0 {
		return s.duration(r)
	}
	return s.Hop
}

func (s *windows) startOf(r *Row, window int) float64 {
	edges := s.timeline.Edges(r)
	return float64(example.Steps(float64(window)*s.hop(r), edges)) / edges
}

// has reports whether a window starts within the row, and the one before it does not reach the end.
func (s *windows) has(r *Row, window int) bool {
	end := s.timeline.Seconds(r) - instant
	return window == 0 || s.startOf(r, window) < end && s.startOf(r, window-1)+s.duration(r) < end
}

func (s *windows) pieces(r *Row, before []*step) int {
	if runSteps(r, before) != nil {
		return 1 // Predicting that one tells why.
	}
	// The estimate is off only by the rounding of the starts.
	count := max(1, int((s.timeline.Seconds(r)-s.duration(r))/s.hop(r)))
	for !s.has(r, count-1) {
		count--
	}
	for s.has(r, count) {
		count++
	}
	return count
}

func (s *windows) Predict(r *Row, draw Draws) error {
	if !s.has(r, r.Piece) {
		return errPastLastWindow
	}
	return s.Apply(r, draw)
}

func (s *windows) Apply(r *Row, _ Draws) error { return s.cut(r, s.startOf(r, r.Piece)) }
