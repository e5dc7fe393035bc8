package plan

import (
	"errors"
	"fmt"
	"slices"
	"sort"
)

func (o *PackOptions) validatePerClass() error {
	switch {
	case o.PerClass == 0:
		return nil
	case o.Size == 0 || o.Size%o.PerClass != 0:
		return fmt.Errorf("the batch size is %d, but must be a multiple of the %d rows of a class", o.Size, o.PerClass)
	}
	return o.allowOnly("PerClass", "Size", "DropShort")
}

func (it *Items) validateClasses() error {
	switch {
	case len(it.Classes) != len(it.Lengths):
		return errors.New("batches by class need each item's class")
	case len(it.Groups)+len(it.Omit) > 0:
		return errors.New("batches by class cannot keep groups apart or omit items")
	}
	return nil
}

// A classBatcher makes an epoch's batches under [PackOptions.PerClass]. It works on all passes
// at once, since one pass of a mix may hold too few rows of a class to make a bundle.
//
//  1. cutBundles divides the rows of each class into bundles.
//  2. mostFullBatches finds how many batches can have a bundle each of the wanted number of classes.
//  3. setAside takes out the bundles that those have no place for.
//  4. spread shares the bundles out among the full batches, and then the rest among as few short ones as can hold them.
type classBatcher struct {
	*packer
	// bundles go class by class. They are slices of sorted.
	bundles []stretch
	sorted  []uint32
	// filled counts the rows that are in batches.
	filled int
}

// A stretch is count entries of some list, from start.
type stretch struct{ start, count uint32 }

func (p *packer) batchByClass() {
	c := classBatcher{packer: p}
	classes, width := c.cutBundles(), p.options.Size/p.options.PerClass
	full := mostFullBatches(classes, width)
	classes, rest := c.setAside(classes, full, width)
	c.spread(classes, full)
	if p.options.DropShort {
		return
	}
	p.shortFrom = uint32(c.filled)
	for _, class := range rest {
		p.short = max(p.short, int(class.count))
	}
	c.spread(rest, p.short)
}

// cutBundles returns each class as a stretch of the bundles, which are in the order of their repeats.
func (c *classBatcher) cutBundles() (classes []stretch) {
	items, repeats := &c.items, c.items.repeats()
	c.sorted = make([]uint32, len(items.Lengths))
	countFrom(c.sorted, 0)
	shuffleIfAsked(c.packer, c.sorted)
	if len(repeats) > 0 {
		c.sorter.sort(c.sorted, repeats, false)
	}
	c.sorter.sort(c.sorted, items.Classes, false)
	for start, end := 0, 0; start < len(c.sorted); start = end {
		first := c.sorted[start]
		class, repeat := items.Classes[first], valueOr(repeats, first, 0)
		for end < len(c.sorted) && items.Classes[c.sorted[end]] == class && valueOr(repeats, c.sorted[end], 0) == repeat {
			end++
		}
		if start == 0 || items.Classes[c.sorted[start-1]] != class {
			classes = append(classes, stretch{start: uint32(len(c.bundles))})
		}
		before := len(c.bundles)
		for at := start; at < end; at += c.options.PerClass {
			c.bundles = append(c.bundles, stretch{uint32(at), uint32(min(c.options.PerClass, end-at))})
		}
		// Otherwise all the remainders would come at the end of the epoch.
		shuffleIfAsked(c.packer, c.bundles[before:])
		classes[len(classes)-1].count += uint32(len(c.bundles) - before)
	}
	return classes
}

// mostFullBatches rests on this: n batches of width classes can be filled
// if there are bundles enough when no class counts for more than n.
func mostFullBatches(classes []stretch, width int) int {
	return sort.Search(MaxItems, func(n int) bool { return bundlesWithin(classes, n+1) < (n+1)*width })
}

// bundlesWithin counts the bundles, but no more than limit of any class.
func bundlesWithin(classes []stretch, limit int) (count int) {
	for _, class := range classes {
		count += min(int(class.count), limit)
	}
	return count
}

// setAside leaves just the bundles of so many full batches, and returns the others as rest. Those are of fewer than width classes.
func (c *classBatcher) setAside(classes []stretch, full, width int) (kept, rest []stretch) {
	spare := bundlesWithin(classes, full) - full*width
	shuffleIfAsked(c.packer, classes)
	kept = classes[:0]
	for _, class := range classes {
		keep := min(class.count, uint32(full))
		if spare > 0 && keep == class.count {
			// A class that is in the rest anyway would only make more short batches.
			keep--
			spare--
		}
		kept, rest = divide(class, keep, kept, rest)
	}
	return kept, rest
}

// spread makes so many batches, of as equal a number of bundles as can be. No class may have more bundles than there are batches.
//
// It divides the batches into a front and a back half, divides every class in the same proportion, and goes on with each half.
// So a class is spread evenly over the epoch, and is never left with two bundles for one batch. The classes
// are shuffled at each level, and their order decides which are rounded up, so they keep meeting other ones.
func (c *classBatcher) spread(classes []stretch, batches int) {
	shuffleIfAsked(c.packer, classes)
	if batches <= 1 {
		c.emitBundles(classes)
		return
	}
	half, passed := batches/2, 0
	front, back := classes[:0], make([]stretch, 0, len(classes))
	for _, class := range classes {
		share := (passed+int(class.count))*half/batches - passed*half/batches
		passed += int(class.count)
		front, back = divide(class, uint32(share), front, back)
	}
	c.spread(front, half)
	c.spread(back, batches-half)
}

// divide appends the first count entries of s to front and the others to back, but no empty stretch.
func divide(s stretch, count uint32, front, back []stretch) (_, _ []stretch) {
	if count > 0 {
		front = append(front, stretch{s.start, count})
	}
	if count < s.count {
		back = append(back, stretch{s.start + count, s.count - count})
	}
	return front, back
}

// emitBundles records a batch of the classes, if there are any. Each has one bundle left.
func (c *classBatcher) emitBundles(classes []stretch) {
	start := c.filled
	for _, class := range classes {
		bundle := c.bundles[class.start]
		for i, item := range c.sorted[bundle.start:][:bundle.count] {
			c.rows[c.filled], c.joined[c.filled] = item, i > 0
			c.filled++
		}
	}
	if c.filled > start {
		c.batches = append(c.batches, c.measure(start, c.filled-start))
	}
}

// repeats returns [Items.Repeats], or else each item's pass. It is empty if there is only one.
func (it *Items) repeats() []uint32 {
	if len(it.Repeats) > 0 || !slices.ContainsFunc(it.PassStarts, func(start int) bool { return start > 0 }) {
		return it.Repeats
	}
	passes, end := make([]uint32, len(it.Lengths)), len(it.Lengths)
	for pass, start := range slices.Backward(it.PassStarts) {
		for ; end > start; end-- {
			passes[end-1] = uint32(pass + 1)
		}
	}
	return passes
}
