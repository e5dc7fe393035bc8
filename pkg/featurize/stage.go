package featurize

import (
	"errors"

	"github.com/speechfeed/speechfeed/internal/base/rng"
)

// A Stage is one step in the making of a row. The built-in stages and those of [Register] are alike.
//
// It is a pointer to a struct whose yaml-tagged fields are its options. One that changes a value names it with the
// option "value"; one that makes a new value has "from" and "to". Given a list, a stage runs on each of its items.
//
// After Setup a stage is shared by all goroutines. What it does to a row must depend on nothing but the row, its options,
// its side files and its draws: another worker may make the same batch, and must get the same bytes.
type Stage interface {
	// Setup checks the options and binds the values that the stage uses.
	Setup(b *Binder)
	// Predict sets the shapes (text values whole) that Apply will make, from
	// shapes alone. An [*Unusable] leaves the row out; other errors fail the job.
	// It may look at draw only if Setup has called [Binder.DrawsLength].
	Predict(r *Row, draw Draws) error
	// Apply makes the values and sets their shapes. It starts from the same
	// shapes and draws as Predict did, and runs only on rows that Predict accepted.
	Apply(r *Row, draw Draws) error
}

// Draws is a stream of random numbers, with the methods Float, Below, Between, Uint64 and Fork. A copy repeats the sequence.
type Draws = rng.Stream

// A Skipper is a stage that does nothing to some rows, which then stay 16-bit.
type Skipper interface {
	Skips(r *Row, draw Draws) bool
}

// KeepsShape is embedded by a stage that changes no shape.
type KeepsShape struct{}

// Predict does nothing.
func (KeepsShape) Predict(*Row, Draws) error { return nil }

func (KeepsShape) keepsShape() {}

// Augments is embedded by a stage that runs in training only, unless the job says otherwise.
type Augments struct {
	// Probability is the chance that the stage runs on a training utterance. The default is 1.
	Probability *float64 `yaml:"probability"`
	// InEval runs it outside training too, with the same draws in every epoch.
	InEval bool `yaml:"in_eval"`
}

func (a *Augments) augments() *Augments { return a }

// An augmenter is a stage that embeds [Augments], and a shapeKeeper one that embeds [KeepsShape].
type (
	augmenter   interface{ augments() *Augments }
	shapeKeeper interface{ keepsShape() }
)

// Unusable says that a stage cannot work on an utterance, which is then left out of the plan.
type Unusable struct {
	// Reason is the same for all utterances that are left out for one cause.
	Reason string
	// Expected says that the job has asked for this, as with a filter. It then gives no warning, and is no error in evaluation.
	Expected bool
}

// Error returns the reason.
func (u *Unusable) Error() string { return u.Reason }

// Unreadable says, from a stage that reads only text, that an utterance's own data is at fault. It then counts for max_errors.
type Unreadable struct{ Reason string }

// Error returns the reason.
func (u *Unreadable) Error() string { return u.Reason }

// ErrRedraw is how [Pipeline.Apply] asks for another stretch of the row, as this one has proved silent.
// The caller raises [Row.Redraws] and starts again at [Pipeline.Predict], which gives the same shapes.
// If that leaves the row out, the caller raises it again. After a few times both succeed.
var ErrRedraw = errors.New("the excerpt is too quiet, and another is to be drawn")

// The names that stages use unless their options say otherwise.
const (
	audioValue    = "audio"
	featuresValue = "features"
	textValue     = "text"
	tokensValue   = "tokens"
)

// ignoredLabel bears no loss in PyTorch.
const ignoredLabel = -100

// A Slot is a value's place in every row.
type Slot int

// In returns a row's value.
func (s Slot) In(r *Row) *Value { return &r.Values[s] }
