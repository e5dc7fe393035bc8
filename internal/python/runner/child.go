package runner

import (
	"bufio"
	"context"
	_ "embed"
	"encoding/json"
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

// importLimit is the least time that a child gets to start or to load a function. Large packages import slowly from a network's disk.
const importLimit = 5 * time.Minute

// A child is one Python process, with all that it has started. It serves one goroutine at a time.
type child struct {
	process *exec.Cmd
	// ended is closed once the process has been waited for.
	ended             chan struct{}
	requests, replies *os.File
	lines             *bufio.Reader
	output            *output
	memory            *sharedMemory
	request           callRequest

	// core is the one on which its last call of a stage began.
	core int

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
	var err error
	if c.fingerprint, err = c.exchange(ctx, []byte(`["greet"]`+"\n"), importLimit); err != nil {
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
	c.lines, c.request.memory = bufio.NewReader(c.replies), c.memory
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
	request, err := json.Marshal([]any{"load", map[string]any{
		"call": f.Call, "path": f.Path, "source": []byte(f.Source),
		"keywords": f.Keywords(), "unreadable": f.Unreadable, "repeatable": !f.Unrepeatable,
	}})
	if err == nil {
		err = c.exchangeForJSON(ctx, append(request, '\n'), &loaded, max(importLimit, f.TimeLimit()))
	}
	if err == nil {
		c.functions[f] = loaded
	}
	return loaded, err
}
