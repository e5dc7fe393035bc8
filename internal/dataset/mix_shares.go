package dataset

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/speechfeed/speechfeed/internal/job"
)

// sizeBySource returns what the items from each entry of the job's data count for in a mix: their time, or their number.
func (m *measurement) sizeBySource() []float64 {
	if m.Job.Mix.By != job.ByRows {
		return m.timeBySource
	}
	counts := make([]float64, len(m.Job.Data))
	for _, row := range m.rows {
		counts[m.sourceOf(row)]++
	}
	return counts
}

// targetSizes turns the size that each source has into the size that it gets in an epoch.
// The epoch is as long as mix.hours says, or else as large as the job's cycle over all the data would be.
func targetSizes(s *selection, sizes, times []float64) ([]float64, error) {
	if i := slices.Index(sizes, 0); i >= 0 {
		return nil, fmt.Errorf("%s has no utterance left to give its share of the mix: loosen the filter, or remove its entry", s.catalog.Manifests[i])
	}
	d := shareDivider{Mix: s.Job.Mix, sizes: sizes, targets: make([]float64, len(sizes))}
	tree, whole := s.Job.Data.Tree(), sumOf(sizes)*float64(max(s.Job.Cycle, 1))
	if d.Hours != nil {
		whole = *d.Hours * 3600
	}
	if d.Hours != nil && d.By == job.ByRows {
		// The shares of a single row tell how long the mean row of the mix is.
		d.divide(tree, 1)
		var secondsOfRow float64
		for i, share := range d.targets {
			secondsOfRow += share * times[i] / sizes[i]
		}
		whole /= secondsOfRow
	}
	d.divide(tree, whole)
	return d.targets, nil
}

// A shareDivider hands an epoch down the groups of a job's data. sizes and targets have a number for each entry.
type shareDivider struct {
	job.Mix
	sizes, targets []float64
}

// divide shares whole among the items of one list, and each group's part among its own.
func (d *shareDivider) divide(branches []job.Branch, whole float64) {
	weights := make([]float64, len(branches))
	for i, branch := range branches {
		weights[i] = sumOf(d.sizes[branch.First:branch.End])
	}
	largest := slices.Max(weights)
	for i, branch := range branches {
		switch {
		case d.Temperature != nil:
			weights[i] = float64(*cmp.Or(branch.Weight, new(1.0)) * power(weights[i]/largest, 1 / *d.Temperature)) // Converted so that no CPU fuses it.
		case branch.Weight != nil:
			weights[i] = *branch.Weight
		}
	}
	total := sumOf(weights)
	for i, branch := range branches {
		if part := weights[i] / total * whole; branch.Branches == nil {
			d.targets[branch.First] = part
		} else {
			d.divide(branch.Branches, part)
		}
	}
}

func sumOf(numbers []float64) (sum float64) {
	for _, number := range numbers {
		sum += number
	}
	return sum
}

// power stands in for math.Pow, whose last bits differ between CPUs, as a plan must not.
// Products and square roots are rounded alike on all of them. The exponent must be small and positive.
func power(base, exponent float64) float64 {
	result := 1.0
	for ; exponent >= 1; exponent-- {
		result *= base
	}
	// Each binary digit of the fraction stands for one more square root of the base.
	for ; exponent > 0; exponent = float64(2 * exponent) {
		if exponent >= 1 {
			result, exponent = result*base, exponent-1
		}
		base = math.Sqrt(base)
	}
	return result
}
