package job

import (
	"errors"
	"fmt"
	"slices"

	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/python"
	"github.com/speechfeed/speechfeed/pkg/featurize"
)

const maxComputations = 32

// Computation is [a Python function](functions.md#compute) that makes columns of other columns, once a row, when the data is indexed.
type Computation struct {
	python.Options `yaml:",inline"`
	// From lists the columns that are its arguments, kept or not. The default is `text`.
	From []string `yaml:"from,omitempty"`
	// To names the columns that it makes, with their types, as `keep` does. One may take the place of a column of the data.
	To Keep `yaml:"to" required:"true"`

	function   python.Function
	takesTexts bool
}

// TakesTexts is [featurize.ComputedInput.TakesTexts].
func (c *Computation) TakesTexts() bool { return c.takesTexts }

// Function returns that of a checked job's computation.
func (c *Computation) Function() *python.Function { return &c.function }

// Computations returns those of a checked job in the order in which they run: its own, and then those that its stages imply.
func (j *Job) Computations() []Computation { return j.computations }

// IsPythonData reports whether these keys of a job file lead into a value that reaches Python as it is
// written, where the order of a dict matters. Pass it to [strict.Document.OrderMaps] before decoding a job.
func IsPythonData(keys []string) bool {
	if len(keys) == 0 || keys[0] != "compute" && keys[0] != "stages" {
		return false
	}
	for i := 0; i+2 < len(keys); i++ {
		switch keys[i] + "." + keys[i+1] {
		case "compute.with", "python.with", "chat.with", "chat.messages":
			return true
		}
	}
	return false
}

// takeComputations checks the job's own, and takes in their files.
func (j *Job) takeComputations(read func(path string) ([]byte, error)) error {
	if len(j.Compute) > maxComputations {
		return strict.Errorf("compute", "is over the limit of %d functions", maxComputations)
	}
	j.computations = nil
	for i, c := range j.Compute {
		if err := c.setUp(j.Root, read); err != nil {
			return strict.At(err, "compute", i)
		}
		j.computations = append(j.computations, c)
	}
	return nil
}

func (c *Computation) setUp(root string, read func(path string) ([]byte, error)) (err error) {
	if len(c.From) == 0 {
		c.From = []string{TextValue}
	}
	if len(c.To) == 0 {
		return errors.New("the key to is missing: name what the function makes, as in to: {phones: integers}")
	}
	for i, column := range c.To {
		switch {
		case column.Name == AudioValue || column.Type == AudioType || column.Type == AudioListType:
			err = errors.New("compute sees and makes no samples: use the stage python for audio")
		case column.From != "" || column.Default != nil:
			err = errors.New("a computed column takes only type, rate and aligned")
		case c.To[:i].Named(column.Name) != nil:
			err = errors.New("it is named twice")
		}
		if err != nil {
			return strict.At(err, "to", column.Name)
		}
	}
	c.function, err = c.Options.Function(root, read)
	return err
}

// imply adds the computations that the stages ask for.
func (j *Job) imply(inputs []featurize.ComputedInput) {
	for _, input := range inputs {
		j.computations = append(j.computations, Computation{From: input.From, To: KeepAsText(input.Name), function: input.Function, takesTexts: input.TakesTexts})
	}
}

// withComputed returns the kept columns with those of `compute` behind them, or in their places.
func (j *Job) withComputed(kept Keep) Keep {
	for _, c := range j.Compute {
		for _, column := range c.To {
			if earlier := kept.Named(column.Name); earlier != nil {
				*earlier = column
			} else {
				kept = append(kept, column)
			}
		}
	}
	return kept
}

// Computes reports whether `compute` makes a column of this name.
func (j *Job) Computes(name string) bool { return j.withComputed(nil).Named(name) != nil }

// fieldsForComputing lists the names that the computations read before any of them makes them. Every format finds the text and the audio by itself.
func (j *Job) fieldsForComputing() (fields []string) {
	made := KeepAsText(TextValue, AudioValue)
	for _, c := range j.computations {
		for _, name := range c.From {
			if made.Named(name) == nil {
				fields = append(fields, name)
			}
		}
		made = append(made, c.To...)
	}
	return fields
}

// computedTranscripts adds to the names of transcripts those of the integers that are computed from one.
// A computed text may be a label, so its name decides as for any other column.
func (j *Job) computedTranscripts(names []string) []string {
	isTranscript := func(name string) bool { return slices.Contains(names, name) || featurize.NamesTranscript(name) }
	for _, c := range j.computations {
		for _, column := range c.To {
			if column.Type == IntegersType && slices.ContainsFunc(c.From, isTranscript) {
				names = append(names, column.Name)
			}
		}
	}
	return names
}

// computeEssence returns `compute` as the digest holds it.
func (j *Job) computeEssence() []Computation {
	essence := slices.Clone(j.Compute)
	for i := range essence {
		essence[i].Timeout = 0
	}
	return essence
}

// callEssence returns the value of a key `call` with the digest of its file in place of the path.
func (j *Job) callEssence(value any) any {
	call := fmt.Sprint(value)
	if file, inFile := python.FileOf(call); inFile {
		return fmt.Sprint(j.withFileDigests(file)) + call[len(file):]
	}
	return value
}
