package featurize

import "github.com/speechfeed/speechfeed/internal/rng"

// A stage is a struct whose yaml-tagged fields are its options. One that
// changes a value names it with the option "value"; one that makes a new value
// has "from" and "to". After setup it is shared by all goroutines.
type stage interface {
	// setup checks the options and binds the values that the stage uses.
	setup(b *binder)
	// predict sets the shapes (text values whole) that apply will make, from
	// shapes alone. An [*Unusable] leaves the row out; other errors fail the job.
	predict(r *Row, draw rng.Stream) error
	// apply makes the values and sets their shapes. It starts from the same
	// shapes and draws as predict did, and runs only on rows that predict accepted.
	apply(r *Row, draw rng.Stream) error
}

// A skipper is a stage that does nothing to some rows, which then stay 16-bit.
type skipper interface {
	skips(r *Row, draw rng.Stream) bool
}

// keepsShape gives predict to a stage that changes no shape.
type keepsShape struct{}

func (keepsShape) predict(*Row, rng.Stream) error { return nil }

var stageDefaults = map[string]func() stage{}

// register adds a stage under its name in job files; defaults returns it with its default options.
func register(name string, defaults func() stage) {
	stageDefaults[name] = defaults
}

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
type slot int

func (s slot) in(r *Row) *Value { return &r.Values[s] }
