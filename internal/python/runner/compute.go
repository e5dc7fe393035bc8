package runner

import (
	"context"
	"fmt"

	"github.com/speechfeed/speechfeed/internal/python"
)

// DigestOfCode loads a function, and sums up the version of Python, its packages, and the other source files
// that this has imported. Call it on a [Pool.Fresh] pool, where nothing else has been imported.
func (p *Pool) DigestOfCode(ctx context.Context, f *python.Function, note func(string)) (digest string, err error) {
	err = p.withChild(ctx, f, note, func(_ *child, loaded *loadedFunction) ([]python.Row, error) {
		digest = loaded.Code
		return nil, nil
	})
	return digest, err
}

// An Outcome is what a function has made of a row. If it has no Values and is not Unreadable, the function has returned None.
type Outcome struct {
	Values []python.Value
	// Unreadable is the message of the exception that [python.Function.Unreadable] names.
	Unreadable string
	// Drew says that the function has taken rng, or has drawn from a global generator.
	Drew bool
}

// A RowError is a failure at the row with this Index.
type RowError struct {
	Index int
	Err   error
}

func (e *RowError) Error() string { return e.Err.Error() }
func (e *RowError) Unwrap() error { return e.Err }

// A computedRow is an [Outcome] as a child sends it. Its arrays have any shape, so they come within the reply.
type computedRow struct {
	Values []struct {
		python.Value
		Numbers []byte `json:"numbers"`
	} `json:"values"`
	Unreadable string `json:"unreadable"`
	Drew       bool   `json:"drew"`
}

// Compute calls a function for each of one or more rows, in one child. The results have only their names and types. An error is a [*RowError].
func (p *Pool) Compute(ctx context.Context, f *python.Function, rows []python.Row, results []python.Value, note func(string)) ([]Outcome, error) {
	var made []computedRow
	var reached int
	err := p.withChild(ctx, f, note, func(c *child, loaded *loadedFunction) ([]python.Row, error) {
		c.request.begin("compute", loaded)
		c.request.open()
		for i := range rows {
			c.request.row(&rows[i])
			if c.request.err != nil {
				reached = i
				return nil, c.request.err
			}
		}
		c.request.close()
		request, err := c.request.end(results)
		if err != nil {
			return nil, err
		}
		err = c.exchangeForJSON(ctx, request, &made, f.TimeLimit())
		if err == nil && len(made) != len(rows) {
			err = fmt.Errorf("a bug in speechfeed: %d rows came in place of %d", len(made), len(rows))
		}
		reached = min(c.memory.row(), len(rows)-1)
		if err != nil {
			return rows[reached : reached+1], err
		}
		return rows, nil
	})
	if err != nil {
		return nil, &RowError{reached, err}
	}
	outcomes := make([]Outcome, len(made))
	for i := range made {
		outcomes[i] = made[i].outcome()
	}
	return outcomes, nil
}

func (r *computedRow) outcome() Outcome {
	outcome := Outcome{Unreadable: r.Unreadable, Drew: r.Drew}
	for _, sent := range r.Values {
		if sent.Type == python.Integers {
			sent.Ints = make([]int64, len(sent.Numbers)/8)
		} else {
			sent.Floats = make([]float32, len(sent.Numbers)/4)
		}
		copy(bytesOf(&sent.Value), sent.Numbers)
		outcome.Values = append(outcome.Values, sent.Value)
	}
	return outcome
}
