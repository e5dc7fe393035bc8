// Package stagelist shows the job reference the stages of pkg/featurize, which does not export them.
package stagelist

// A Stage is the struct that its options decode into, with their defaults.
type Stage struct {
	Defaults     any
	TrainingOnly bool
}

// All returns the stages by name. Importing pkg/featurize sets it.
var All func() map[string]Stage
