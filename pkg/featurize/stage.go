package featurize

import "github.com/speechfeed/speechfeed/internal/base/rng"

// Draws is a stream of random numbers, with the methods Float, Below, Between, Uint64 and Fork. A copy repeats the sequence.
type Draws = rng.Stream

// A stage is a struct whose yaml-tagged fields are its options. One that
// changes a value names it with the option "value"; one that makes a new value
// has "from" and "to". After setup it is shared by all goroutines.
type Stage interface {
	// Setup checks the options and binds the values that the stage uses.
	Setup(b *Binder)
	// Predict sets the shapes (text values whole) that apply will make, from
	// shapes alone. An [*Unusable] leaves the row out; other errors fail the job.
	Predict(r *Row, draw Draws) error
	// Apply makes the values and sets their shapes. It starts from the same
	// shapes and draws as predict did, and runs only on rows that predict accepted.
	Apply(r *Row, draw Draws) error
}

// A skipper is a stage that does nothing to some rows, which then stay 16-bit.
type skipper interface {
	Skips(r *Row, draw Draws) bool
}

// KeepsShape gives predict to a stage that changes no shape.
type KeepsShape struct{}

func (KeepsShape) Predict(*Row, Draws) error { return nil }

// Unusable says that a stage cannot work on an utterance, which is then left out of the plan.
type Unusable struct {
	// Reason is the same for all utterances that are left out for one cause.
	Reason string
}

// Error returns the reason.
func (u *Unusable) Error() string { return u.Reason }

// The names that stages use unless their options say otherwise.
const (
	audioValue    = "audio"
	featuresValue = "features"
	textValue     = "text"
	tokensValue   = "tokens"
)

// A slot is a value's place in every row.
type Slot int

func (s Slot) In(r *Row) *Value { return &r.Values[s] }

// traits are what a stage's setup tells [Collator.CheckStages].
type traits struct {
	// cut is set if the stage loses a part of what is said, and the job has not allowed that with keep_text.
	cut *cut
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
	// onlyLongRows says that most rows stay whole. The stage then returns refusal, if that is set, for the others.
	onlyLongRows bool
	refusal      error
}
