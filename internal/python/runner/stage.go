package runner

import (
	"context"
	"fmt"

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

type stageRequest struct {
	Do       string        `json:"do"`
	Function int           `json:"function"`
	Memory   int           `json:"memory"`
	Row      placedRow     `json:"row"`
	Results  []placedValue `json:"results"`
}

func (s caller) Call(f *python.Function, row python.Row, results []python.Value) error {
	return s.pool.withChild(s.ctx, f, s.note, func(c *child, loaded *loadedFunction) (string, error) {
		return fmt.Sprintf("for utterance %q", row.Key), s.callIn(c, loaded, f, row, results)
	})
}

func (s caller) callIn(c *child, loaded *loadedFunction, f *python.Function, row python.Row, results []python.Value) (err error) {
	request := stageRequest{Do: "stage", Function: loaded.Number}
	c.memory.reset()
	if request.Row, err = c.memory.put(row); err != nil {
		return err
	}
	if request.Results, err = c.memory.reserve(results); err != nil {
		return err
	}
	request.Memory = len(c.memory.mapped)
	var made []placedValue
	if err := c.exchange(s.ctx, &request, &made, f.TimeLimit()); err != nil {
		return err
	}
	if len(made) != len(results) {
		return fmt.Errorf("a bug in speechfeed: %d results came in place of %d", len(made), len(results))
	}
	for i := range results {
		results[i].Text = made[i].Text
		copy(bytesOf(&results[i]), c.memory.mapped[made[i].Offset:])
	}
	return nil
}
