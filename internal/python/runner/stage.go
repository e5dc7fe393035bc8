package runner

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/speechfeed/speechfeed/internal/base/rawbytes"
	"github.com/speechfeed/speechfeed/internal/dsp"
	"github.com/speechfeed/speechfeed/internal/python"
)

// Caller returns one whose calls end with ctx. note gets the messages for the user that are no errors, such as what a function prints.
func (p *Pool) Caller(ctx context.Context, note func(string)) python.Caller {
	return caller{ctx, p, note}
}

type caller struct {
	ctx  context.Context
	pool *Pool
	note func(string)
}

func (s caller) Call(f *python.Function, row python.Row, results []python.Value) error {
	return s.pool.withChild(s.ctx, f, s.note, func(c *child, loaded *loadedFunction) (reached []python.Row, err error) {
		return []python.Row{row}, s.callIn(c, loaded, f, &row, results)
	})
}

func (s caller) callIn(c *child, loaded *loadedFunction, f *python.Function, row *python.Row, results []python.Value) error {
	c.request.begin("stage", loaded)
	c.request.row(row)
	request, err := c.request.end(results)
	if err != nil {
		return err
	}
	// The call starts on the core that its caller leaves free, whose cache holds the row. Left to itself, the kernel often queues the
	// child on a busy one. The child frees itself before it calls the function, or all that this starts would stay bound.
	c.core = currentCore()
	bindToCore(c.process.Process.Pid, c.core)
	answer, err := c.exchange(s.ctx, request, f.TimeLimit())
	if err != nil {
		return err
	}
	words := strings.Fields(answer)
	if len(words) != len(results) {
		return c.endGarbled(answer)
	}
	for i, word := range words {
		if !results[i].Type.IsArray() {
			results[i].Text = word
			continue
		}
		offset, err := strconv.Atoi(word)
		if err != nil || offset < 0 || offset > len(c.memory.mapped)-len(bytesOf(&results[i])) {
			return c.endGarbled(answer)
		}
		if err := takeNumbers(&results[i], c.memory.mapped[offset:]); err != nil {
			return err
		}
	}
	return nil
}

// takeNumbers fills an array, and refuses audio that is not finite.
//
// Audio is checked in pieces that the CPU's cache still holds after the copy. It is taken from the end,
// which is the part that was touched last, and so the start is at hand for the next stage.
func takeNumbers(result *python.Value, from []byte) error {
	if result.Type != python.Audio {
		copy(bytesOf(result), from)
		return nil
	}
	const pieceSize = 12 << 10
	for end := len(result.Floats); end > 0; end -= pieceSize {
		start := max(0, end-pieceSize)
		piece := result.Floats[start:end]
		copy(rawbytes.Of(piece), from[4*start:])
		if sum := dsp.Sum(piece); math.IsNaN(sum) || math.IsInf(sum, 0) {
			return fmt.Errorf("its %s holds NaN or infinity", result.Name)
		}
	}
	return nil
}
