package featurize

import (
	"fmt"
	"slices"

	"github.com/speechfeed/speechfeed/internal/base/rng"
)

var gatedDraw = rng.Hash("probability")

// A step is a stage in a pipeline, with what its Setup has told the binder.
type step struct {
	Stage
	name string
	// drawKey comes from the name and from how many stages of that name came before. It does not
	// depend on the position, so adding another stage leaves this one's draws alone.
	drawKey uint64
	// sharesDraws says that all windows of a recording have the same draws here, so that they fit together.
	sharesDraws bool
	// parent is the one_of that lists the stage, if there is one.
	parent *step
	// probability is the chance that it runs on a row. The first number of its draws decides that.
	probability float64
	// forksDraws says that the stage draws only from forks of its stream, which that number does not show in.
	forksDraws bool

	// A value that the stage changes in place is in both reads and writes.
	reads, writes []Slot
	// lists are those of them that are lists.
	lists []Slot
	// measures are those of reads of which the stage takes only the length, so that what it makes holds nothing of them.
	measures []Slot
	// takesLists says that the stage runs once, on its lists as wholes. It then has no lists here.
	takesLists bool
	// readsSignal says that the stage reads something that does not come from text alone.
	readsSignal bool
	// These are set by the binder's methods of the same names.
	keepsSamples, drawsLength, takesChannels bool
	// keepsShapes is what [KeepsShape] says, for a stage whose options decide it.
	keepsShapes bool
	// skipper is the stage itself if that is one, and else nil.
	skipper Skipper
	traits
}

// traits are what a stage's Setup tells [Collator.CheckStages].
type traits struct {
	// augments says that the stage runs in training only, unless the job says otherwise.
	augments bool
	// cut is set if the stage loses a part of what is said, and the job has not allowed that with keep_text.
	cut *cut
	// movesTime says that it cuts the values that it changes, or changes their speed.
	movesTime bool
	// hasFollowers says that the stage is there for the first value that it changes, and the others only keep in proportion.
	hasFollowers bool
	// leftBehind lists the frames on the timeline that the stage cannot move with the rest.
	leftBehind []Slot
	// splitsText says that the stage takes the text that it reads for speech, and
	// makesLabel that what it makes holds for any part of the utterance.
	splitsText, makesLabel bool
	// holdsTimes says that what it makes names moments of the audio, and changesTempo that it moves them.
	holdsTimes, changesTempo bool
	// pastFloat16 names the option with which it makes numbers that float16 cannot hold.
	// normalizes says that it brings any numbers back to about 1.
	pastFloat16 string
	normalizes  bool
}

// A cut is a stage's loss of a part of the utterance.
type cut struct {
	// mend is the advice for a job that delivers the transcript.
	mend string
	// leavesOwnSpeech says that it cuts only supplied values off the timeline. See [Pipeline.isSpokenOf].
	leavesOwnSpeech bool
	// onlyLongRows says that most rows stay whole. The stage then returns refusal, if that is set, for the others.
	onlyLongRows bool
	refusal      error
}

// derivesFrom reports whether the step makes another value from this one.
func (s *step) derivesFrom(value Slot) bool {
	return slices.Contains(s.reads, value) && !slices.Contains(s.writes, value)
}

func (s *step) touches(value Slot) bool {
	return slices.Contains(s.reads, value) || slices.Contains(s.writes, value)
}

func (s *step) changesShapes() bool {
	if group, isOneOf := s.Stage.(*oneOf); isOneOf {
		return group.changesShapes()
	}
	_, keeps := s.Stage.(shapeKeeper)
	return !keeps && !s.keepsShapes
}

func (s *step) drawsFor(r *Row) Draws { return r.draws(s.sharesDraws).Fork(s.drawKey) }

// passesBy reports whether the step's probability leaves the row as it is.
func (s *step) passesBy(draw Draws) bool {
	return s.probability < 1 && isLeftAlone(s.probability, draw)
}

// ownDraws returns the draws of a row that the step does not pass by, without the number that decided that.
func (s *step) ownDraws(draw Draws) Draws {
	if s.probability < 1 && !s.forksDraws {
		return draw.Fork(gatedDraw)
	}
	return draw
}

// reaches reports whether the step runs on a row, by its probability and the choice of each one_of around it.
func (s *step) reaches(r *Row) bool {
	if parent := s.parent; parent != nil {
		chosen := parent.Stage.(*oneOf).choose(parent.ownDraws(parent.drawsFor(r)))
		if !parent.reaches(r) || !slices.Contains(chosen, s) {
			return false
		}
	}
	return !s.passesBy(s.drawsFor(r))
}

// run predicts or applies the stage, whichever the row is there for, unless it passes the row by.
func (s *step) run(r *Row, draw Draws) error {
	r.stage = s.name
	switch {
	case r.Longest && 0 < s.probability && s.probability < 1 && s.changesShapes():
		return predictLongest(r, func() error { return nil }, func() error { return s.runOnAll(r, draw) })
	case s.passesBy(draw):
		r.NoteName("leaves", "it as it is")
		return nil
	default:
		return s.runOnAll(r, s.ownDraws(draw))
	}
}

// runOnAll runs the stage on the row's values or, one after another and in their places, on the items of its lists.
func (s *step) runOnAll(r *Row, draw Draws) error {
	if s.lists == nil {
		return s.runOnce(r, draw)
	}
	count := len(s.lists[0].In(r).Items)
	for _, list := range s.lists[1:] {
		if slices.Contains(s.reads, list) && len(list.In(r).Items) != count {
			return &Unusable{Reason: "with lists of different lengths for the stage " + s.name}
		}
		list.In(r).SizeItems(count)
	}
	wholes := resize(*ScratchOf[[]Value](r), len(s.lists))
	*ScratchOf[[]Value](r) = wholes
	for k := range count {
		for i, list := range s.lists {
			wholes[i] = r.Values[list]
			r.Values[list] = wholes[i].Items[k]
		}
		err := s.runOnce(r, draw.Fork(uint64(k)))
		for i, list := range s.lists {
			wholes[i].Items[k] = r.Values[list]
			r.Values[list] = wholes[i]
		}
		if err != nil {
			return err
		}
	}
	for _, list := range s.lists {
		list.In(r).SumItems()
	}
	return nil
}

func (s *step) runOnce(r *Row, draw Draws) (err error) {
	switch {
	case s.skipper != nil && s.skipper.Skips(r, draw):
		if s.augments {
			r.NoteName("leaves", "it as it is")
		}
		return nil
	case r.applying:
		err = s.Apply(r, draw)
	default:
		err = s.Predict(r, draw)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	if !s.keepsSamples {
		for _, written := range s.writes {
			written.In(r).PCM16 = false
		}
	}
	return nil
}

// predictLongest tries each way from the row's present shapes, and keeps the longest outcome. It fails only if all do.
func predictLongest(r *Row, ways ...func() error) (err error) {
	before := r.Outlines()
	var longest []Outline
	most := -1
	for _, predict := range ways {
		r.restore(before)
		if err = predict(); err != nil {
			continue
		}
		steps := 0
		for i := range r.Values {
			steps += r.Values[i].Length
		}
		if steps > most {
			longest, most = r.Outlines(), steps
		}
	}
	if longest == nil {
		return err
	}
	r.restore(longest)
	return nil
}
