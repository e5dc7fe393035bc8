// Package runner calls a job's Python functions in child processes.
//
//	pool := runner.NewPool(runner.UsersInterpreter())
//	defer pool.Close()
//	err := pool.Caller(ctx, note).Call(function, row, results)
//
// A [Pool] starts children as they are needed, at most one for each core, and keeps them. Each runs child.py,
// whose comment has the protocol, and serves one call at a time. Arrays pass through memory that the two share.
//
// A child that dies is replaced, and its call is tried again a few times. One that takes too long is asked where it
// is, and killed. What a child prints is passed on with the call and the key. Neither a child nor what it starts outlives this process.
//
// A child has the rights of this process. It is not given the variables that hold credentials, but it is no sandbox.
package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/speechfeed/speechfeed/internal/python"
)

const (
	// maxAttempts is how many children may die of one call before that is taken for the cause.
	maxAttempts = 3
	// maxFunctions is how many a child loads before it is replaced, since Python does not unload what they import.
	maxFunctions = 256
	// All of the first printsNoted calls of a function that print in a child are passed on, and then ever fewer.
	printsNoted = 8
)

// ErrOff is the error of a nil [Pool].
var ErrOff = errors.New("this pool runs no Python: its operator can allow that by starting the coordinators and the workers with --python PATH")

// UsersInterpreter names the interpreter for a program that runs its own user's jobs.
func UsersInterpreter() string { return cmp.Or(os.Getenv("SPEECHFEED_PYTHON"), "python3") }

// A Pool is the children of one interpreter. It is safe for concurrent use. A nil one refuses every call.
type Pool struct {
	interpreter string
	roster      *roster
	// The roster's lock guards these. size counts the pool's children, with those that are starting.
	size   int
	closed bool
}

// NewPool returns a pool for an interpreter's path, or its name on the PATH. It starts nothing yet. For no name it returns nil.
func NewPool(interpreter string) *Pool {
	if interpreter == "" {
		return nil
	}
	return &Pool{interpreter: interpreter, roster: newRoster(runtime.GOMAXPROCS(0))}
}

// Fresh returns another pool of the same interpreter, whose children import everything anew. The two share the bound on their number.
func (p *Pool) Fresh() *Pool {
	if p == nil {
		return nil
	}
	return &Pool{interpreter: p.interpreter, roster: p.roster}
}

// Size returns the most calls that run at one time.
func (p *Pool) Size() int { return cap(p.roster.busy) }

// Close ends the idle children, and the others as their calls return.
func (p *Pool) Close() {
	if p != nil {
		p.roster.close(p)
	}
}

// Fingerprint names the version of Python, and sums up the names and versions of its packages. It is "" for a nil pool.
func (p *Pool) Fingerprint(ctx context.Context) (string, error) {
	if p == nil {
		return "", nil
	}
	c, err := startChild(ctx, p.interpreter)
	if err != nil {
		return "", err
	}
	defer c.stop()
	return c.fingerprint, nil
}

// withChild calls use with a child that has loaded the function. If that child dies, it calls use again with another.
// use returns the rows that it came to, or the one that failed. note hears of deaths, and of what a call has printed.
func (p *Pool) withChild(ctx context.Context, f *python.Function, note func(string), use func(*child, *loadedFunction) ([]python.Row, error)) error {
	if p == nil {
		return fmt.Errorf("%s: %w", f.Call, ErrOff)
	}
	for attempt := 1; ; attempt++ {
		rows, err := p.attempt(ctx, f, note, use)
		_, died := errors.AsType[*deathError](err)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case !died || attempt == maxAttempts:
			return fmt.Errorf("%s: %w", f.Call, err)
		}
		note(fmt.Sprintf("%s was tried again %s, as %v", f.Call, nameRows(rows), err))
	}
}

func (p *Pool) attempt(ctx context.Context, f *python.Function, note func(string), use func(*child, *loadedFunction) ([]python.Row, error)) (rows []python.Row, err error) {
	c, err := p.roster.take(ctx, p)
	if err != nil {
		return rows, err
	}
	defer func() { p.roster.putBack(p, c) }()
	if c == nil {
		if c, err = startChild(ctx, p.interpreter); err != nil {
			return rows, err
		}
	}
	loaded, err := c.load(ctx, f)
	if err == nil {
		rows, err = use(c, loaded)
	}
	switch printed := c.output.take(); {
	case printed == "":
	case err != nil:
		err = fmt.Errorf("%w\nIt printed: %s", err, printed)
	default:
		loaded.prints++
		if n := loaded.prints; n <= printsNoted || n&(n-1) == 0 {
			note(fmt.Sprintf("%s printed %s: %s", f.Call, nameRows(rows), printed))
		}
	}
	return rows, err
}

// nameRows says when something has happened, given the rows that a child was at.
func nameRows(rows []python.Row) string {
	switch len(rows) {
	case 0:
		return "while it was loaded"
	case 1:
		return fmt.Sprintf("for utterance %q", rows[0].Key)
	}
	return fmt.Sprintf("for the utterances %q to %q", rows[0].Key, rows[len(rows)-1].Key)
}
