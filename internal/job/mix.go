package job

import (
	"errors"
	"slices"

	"github.com/speechfeed/speechfeed/internal/base/strict"
)

const (
	minTemperature = 0.1
	minWeight      = 1e-12
	maxWeight      = 1e12
	maxMixHours    = 1e9
)

// The values of [Mix.By] and [Mix.DefaultWeight] that are not their defaults.
const (
	ByRows       = "rows"
	SizeAsWeight = "size"
)

// Mix says how the entries of data share a training epoch.
type Mix struct {
	// By is what weights are shares of, and what the size of an entry is counted in. The default is `time`.
	By string `yaml:"by,omitempty" choices:"time,rows"`
	// DefaultWeight lets an entry without a weight stand beside some that have one. Its size, in seconds or rows, is then its weight.
	DefaultWeight string `yaml:"default_weight,omitempty" choices:"size"`
	// Temperature gives each entry of `data` a share that follows its size to the power of 1 / `temperature`,
	// times its weight. 1 keeps the natural shares, and higher ones even them out.
	Temperature *float64 `yaml:"temperature,omitempty"`
	// Hours is the audio in one epoch. By default an epoch has the size of all the data.
	Hours *float64 `yaml:"hours,omitempty"`
}

// Mixes reports whether the job weighs its sources. Only training follows the weights.
func (c *Common) Mixes() bool {
	return c.Mix != Mix{} || slices.ContainsFunc(c.Data, weighted)
}

// weighted reports whether the entry, or a group that it lies in, has a weight.
func weighted(data Data) bool {
	return data.Weight != nil || slices.ContainsFunc(data.groups, func(group *groupPlace) bool { return group.weight != nil })
}

// checkWeights checks one list of entries and groups, and the lists within it.
func (m *Mix) checkWeights(branches []Branch) error {
	needsAll := m.Temperature == nil && m.DefaultWeight == "" && slices.ContainsFunc(branches, func(b Branch) bool { return b.Weight != nil })
	for i, branch := range branches {
		var err error
		switch {
		case needsAll && branch.Weight == nil:
			err = errors.New("the key weight is missing: give every entry one, or set mix.temperature")
		case !within(branch.Weight, minWeight, maxWeight):
			err = strict.Errorf("weight", "must be from %g to %g; to leave a source out, remove its entry", minWeight, maxWeight)
		default:
			err = m.checkWeights(branch.Branches)
		}
		if err != nil {
			return strict.At(err, groupKey, i)
		}
	}
	return nil
}

func (j *Job) checkMix() error {
	if err := j.Mix.checkWeights(j.Data.Tree()); err != nil {
		return err
	}
	options := j.Batch.PackOptions(true, 1)
	switch {
	case !within(j.Mix.Temperature, minTemperature, maxWeight):
		return strict.At(strict.Errorf("temperature", "must be from %g to %g", minTemperature, maxWeight), "mix")
	case !within(j.Mix.Hours, minWeight, maxMixHours):
		return strict.At(strict.Errorf("hours", "must be above 0 and at most %g", maxMixHours), "mix")
	case j.Mix.Hours != nil && j.Cycle > 1:
		return strict.Errorf("cycle", "mix.hours sets the epoch's size too: keep one")
	case j.Mixes() && j.Training() && !options.Shuffle && !options.ShuffleBatches:
		return errors.New("the job mixes its sources but does not shuffle, so they would come one after another: turn shuffling on, or remove the weights and mix")
	}
	return nil
}

// within reports whether a number is absent, or lies between the bounds.
func within(number *float64, least, most float64) bool {
	return number == nil || least <= *number && *number <= most
}

// weights returns the entries of data as a digest holds them: nil, or their weights and groups alone.
func (c *Common) weights() Entries {
	decidesShares := func(data Data) bool { return weighted(data) || data.groups != nil && c.Mix.Temperature != nil }
	if !slices.ContainsFunc(c.Data, decidesShares) {
		return nil
	}
	weights := make(Entries, len(c.Data))
	for i, data := range c.Data {
		weights[i] = Data{Weight: data.Weight, groups: data.groups}
	}
	return weights
}
