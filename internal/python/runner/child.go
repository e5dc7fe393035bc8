package runner

import (
	"bufio"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/speechfeed/speechfeed/internal/python"
)

//go:embed child.py
var childSource string

const (
	// importLimit is the least time that a child gets to start or to load a function. Large packages import slowly from a network's disk.
	importLimit = 5 * time.Minute
	// grace is how long a call that nobody waits for any more may go on, which saves starting another child.
	grace = time.Second
	// tracebackTime is how long a child that hangs gets to say where.
	tracebackTime = 200 * time.Millisecond
)

// A child is one Python process, with all that it has started. It serves one goroutine at a time.
type child struct {
	process *exec.Cmd
	// ended is closed once the process has been waited for.
	ended             chan struct{}
	requests, replies *os.File
	lines             *bufio.Reader
	output            *output
	memory            *sharedMemory

	started     time.Time
	fingerprint string
	functions   map[*python.Function]*loadedFunction
}

// A loadedFunction is what a child says of a function that it has loaded.
type loadedFunction struct {
	Number int `json:"number"`
	// Code sums up the packages, and the source files from elsewhere that the process has imported.
	Code string `json:"code"`

	// prints counts its calls that have printed something.
	prints int
}

// A deathError says that a child ended while it was needed.
type deathError struct{ status, output string }

func (e *deathError) Error() string {
	return withOutput(fmt.Sprintf("its process ended (%s), as after a crash or when memory runs out", e.status), e.output)
}

func withOutput(message, output string) string { return strings.TrimSpace(message + "\n" + output) }

func startChild(ctx context.Context, interpreter string) (*child, error) {
	c := &child{started: time.Now(), ended: make(chan struct{}), functions: map[*python.Function]*loadedFunction{}}
	if err := c.start(interpreter); err != nil {
		c.closeFiles()
		return nil, fmt.Errorf("cannot start Python: %w: name an interpreter with --python or SPEECHFEED_PYTHON", err)
	}
	if err := c.exchange(ctx, map[string]any{"do": "greet"}, &c.fingerprint, importLimit); err != nil {
		c.stop()
		return nil, fmt.Errorf("%s does not run as Python 3.10 or later: %w", interpreter, err)
	}
	return c, nil
}

func (c *child) start(interpreter string) (err error) {
	var requests, replies, printed *os.File
	defer func() { closeAll(requests, replies, printed) }() // These are the child's ends.
	if requests, c.requests, err = os.Pipe(); err != nil {
		return err
	}
	if c.replies, replies, err = os.Pipe(); err != nil {
		return err
	}
	if c.output, printed, err = newOutput(); err != nil {
		return err
	}
	if c.memory, err = newSharedMemory(); err != nil {
		return err
	}
	c.lines = bufio.NewReader(c.replies)
	// The last argument only tells those who list processes what this one is.
	c.process = exec.Command(interpreter, "-u", "-", "speechfeed-child")
	c.process.Stdin, c.process.Stdout, c.process.Stderr = strings.NewReader(childSource), printed, printed
	c.process.ExtraFiles = []*os.File{requests, replies, c.memory.file}
	c.process.Env, c.process.SysProcAttr, c.process.WaitDelay = childEnvironment(os.Environ()), childAttributes(), grace
	if err := c.process.Start(); err != nil {
		return err
	}
	watcher, err := c.startWatcher(interpreter)
	if err != nil {
		c.signalGroup(syscall.SIGKILL)
		_ = c.process.Wait() // It has just been killed.
		return err
	}
	go func() {
		_ = c.process.Wait() // Its ProcessState says how it ended.
		c.signalGroup(syscall.SIGKILL)
		_ = watcher.Wait() // It has just been killed.
		close(c.ended)
	}()
	return nil
}

// startWatcher starts a process in the child's group that kills that group once this process has ended, in whatever
// way. It waits for the end of a pipe that nothing is written to.
func (c *child) startWatcher(interpreter string) (*exec.Cmd, error) {
	watcher := exec.Command(interpreter, "-I", "-S", "-c", "import os; os.read(0, 1); os.killpg(0, 9)")
	watcher.Env, watcher.SysProcAttr = c.process.Env, &syscall.SysProcAttr{Setpgid: true, Pgid: c.process.Process.Pid}
	if _, err := watcher.StdinPipe(); err != nil {
		return nil, err
	}
	return watcher, watcher.Start()
}

func (c *child) hasEnded() bool {
	select {
	case <-c.ended:
		return true
	default:
		return false
	}
}

// signalGroup fails only if no process is left.
func (c *child) signalGroup(signal syscall.Signal) { _ = syscall.Kill(-c.process.Process.Pid, signal) }

func (c *child) kill() {
	_ = c.process.Process.Kill() // It may have ended already.
	<-c.ended
}

// stop ends the process, and frees all that it had.
func (c *child) stop() {
	c.kill()
	c.closeFiles()
}

func (c *child) closeFiles() {
	closeAll(c.requests, c.replies)
	if c.output != nil {
		c.output.pipe.Close()
	}
	if c.memory != nil {
		c.memory.close()
	}
}

// closeAll takes nil files too.
func closeAll(files ...*os.File) {
	for _, file := range files {
		file.Close()
	}
}

func (c *child) load(ctx context.Context, f *python.Function) (*loadedFunction, error) {
	loaded, known := c.functions[f]
	if known {
		return loaded, nil
	}
	err := c.exchange(ctx, map[string]any{
		"do": "load", "call": f.Call, "path": f.Path, "source": []byte(f.Source),
		"keywords": f.Keywords(), "unreadable": f.Unreadable, "repeatable": !f.Unrepeatable,
	}, &loaded, max(importLimit, f.TimeLimit()))
	if err == nil {
		c.functions[f] = loaded
	}
	return loaded, err
}

// exchange sends a request, and decodes the answer. The limit holds for each of its rows. After any error
// but one that the child itself reports, the child has ended.
func (c *child) exchange(ctx context.Context, request, answer any, limit time.Duration) error {
	done := make(chan struct{})
	stopWatching := context.AfterFunc(ctx, func() {
		select {
		case <-done:
		case <-time.After(grace):
			c.kill()
		}
	})
	line, err := c.roundTrip(request, limit)
	stopWatching()
	close(done)
	var reply struct {
		Answer any    `json:"answer"`
		Error  string `json:"error"`
	}
	reply.Answer = answer
	if err == nil {
		err = json.Unmarshal(line, &reply)
	}
	switch {
	case err == nil && reply.Error == "":
		return nil
	case err == nil:
		return errors.New(reply.Error)
	case errors.Is(err, os.ErrDeadlineExceeded):
		c.signalGroup(syscall.SIGUSR1)
		time.Sleep(tracebackTime)
		c.kill()
		return errors.New(withOutput(fmt.Sprintf("it did not return within %v: mend it, or raise its timeout", limit), c.output.take()))
	}
	// A process closes its pipes a moment before it has an exit status.
	select {
	case <-c.ended:
	case <-time.After(grace):
		c.kill()
	}
	return &deathError{c.process.ProcessState.String(), c.output.take()}
}

func (c *child) roundTrip(request any, limit time.Duration) (line []byte, err error) {
	c.memory.setRow(0)
	encoded, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	encoded = append(encoded, '\n')
	if rest := encoded[sendQuickly(encoded, c.requests, c.replies):]; len(rest) > 0 {
		if err := c.requests.SetWriteDeadline(time.Now().Add(limit)); err != nil {
			return nil, err
		}
		if _, err := c.requests.Write(rest); err != nil {
			return nil, err
		}
	}
	for {
		row := c.memory.row()
		if err := c.replies.SetReadDeadline(time.Now().Add(limit)); err != nil {
			return nil, err
		}
		part, err := c.lines.ReadBytes('\n')
		line = append(line, part...)
		if !errors.Is(err, os.ErrDeadlineExceeded) || c.memory.row() == row {
			return line, err
		}
	}
}
