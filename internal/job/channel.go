package job

import (
	"fmt"
	"slices"

	"github.com/speechfeed/speechfeed/internal/base/strict"
)

const (
	allWord   = "all"
	mixWord   = "mix"
	firstWord = "first"
)

// Channel says which channels of a file are read, and whether they become one. The zero value averages all of them, as Mix does.
type Channel struct {
	// Mix averages all channels.
	Mix bool
	// Apart, beside Mix, keeps them apart instead.
	Apart bool
	// First takes channel 0. It leaves no trace in a job's digest, so recipes use it to keep their checkpoints.
	First bool
	// Numbers lists channels, of which those that a file has are averaged.
	Numbers []int
}

// FirstChannel is the rule of the toolkits that take channel 0 of whatever they read.
var FirstChannel = Channel{First: true}

// DecodeValue reads a number, a list of numbers, "mix", "first" or "all".
func (c *Channel) DecodeValue(value any) error {
	word := fmt.Sprint(value)
	c.Mix, c.Apart, c.First = word == mixWord || word == allWord, word == allWord, word == firstWord
	if c.Mix || c.First {
		return nil
	}
	if err := strict.Decode(value, &c.Numbers); err != nil || len(c.Numbers) == 0 || slices.Min(c.Numbers) < 0 {
		return fmt.Errorf("expected a channel's number from 0, a list of them, %s, %s or %s", mixWord, firstWord, allWord)
	}
	return nil
}

// MarshalYAML writes what DecodeValue reads.
func (c Channel) MarshalYAML() (any, error) {
	switch {
	case c.Apart:
		return allWord, nil
	case c.Mix:
		return mixWord, nil
	case c.Numbers != nil:
		return c.Numbers, nil
	default:
		return firstWord, nil
	}
}

// IsZero reports whether the job names no channel.
func (c Channel) IsZero() bool { return !c.Mix && !c.First && c.Numbers == nil }

// AppendFor appends the channels to average in a file that has so many. It may append none.
func (c Channel) AppendFor(picked []int, channels int) []int {
	switch {
	case c.Mix || c.IsZero():
		for number := range channels {
			picked = append(picked, number)
		}
	case c.Numbers == nil:
		picked = append(picked, 0)
	}
	for _, number := range c.Numbers {
		if number < channels {
			picked = append(picked, number)
		}
	}
	return picked
}

// digested returns the channel as a job's digest holds it.
func (c Channel) digested() Channel { return Channel{Mix: c.Mix, Apart: c.Apart, Numbers: c.Numbers} }
