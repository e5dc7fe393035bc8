package job

import (
	"fmt"
	"slices"

	"github.com/speechfeed/speechfeed/internal/strict"
)

const mixChannels = "mix"

// Channel says how a file becomes one channel. The zero value takes channel 0.
type Channel struct {
	// Mix averages all channels.
	Mix bool
	// Numbers lists channels, of which those that a file has are averaged.
	Numbers []int
}

// DecodeValue reads a number, a list of numbers, or "mix".
func (c *Channel) DecodeValue(value any) error {
	if c.Mix = fmt.Sprint(value) == mixChannels; c.Mix {
		return nil
	}
	if err := strict.Decode(value, &c.Numbers); err != nil || len(c.Numbers) == 0 || slices.Min(c.Numbers) < 0 {
		return fmt.Errorf("expected a channel's number from 0, a list of them, or %s; got %v", mixChannels, value)
	}
	return nil
}

// MarshalYAML writes what DecodeValue reads.
func (c Channel) MarshalYAML() (any, error) {
	if c.Mix {
		return mixChannels, nil
	}
	return c.Numbers, nil
}

// AppendFor appends the channels to average in a file that has so many. It may append none.
func (c Channel) AppendFor(picked []int, channels int) []int {
	switch {
	case c.Mix:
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
