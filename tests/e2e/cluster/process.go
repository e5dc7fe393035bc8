package cluster

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/speechfeed/speechfeed/internal/base/processtest"
)

// Patience bounds every wait. It only turns a hang into a failure.
const Patience = 2 * time.Minute

const module = "github.com/speechfeed/speechfeed/"

var binaries string

// Main builds the programs, with those in the folders of more, runs a package's
// tests and exits. Call it from TestMain.
func Main(m *testing.M, more ...string) {
	dir, err := os.MkdirTemp("", "speechfeed-e2e-")
	if err == nil {
		build := exec.Command("go", "build", "-ldflags=-s -w", "-buildvcs=false", "-o", dir, module+"cmd/...", module+"tests/e2e/servers")
		build.Args, build.Stderr = append(build.Args, more...), os.Stderr
		err = build.Run()
	}
	status := 1
	binaries = dir
	if err == nil {
		status = m.Run()
	} else {
		fmt.Fprintln(os.Stderr, "building the programs:", err)
	}
	os.RemoveAll(dir)
	os.Exit(status)
}

// Process is a program that can be stopped and started again with the same arguments.
type Process struct {
	t      testing.TB
	args   []string
	env    []string
	output string // a file
	cmd    *exec.Cmd
	exited <-chan struct{}
}

// Spawn starts one of the programs in cmd/. It is killed when the test ends, and
// a failed test shows its output.
func Spawn(t testing.TB, program string, args ...string) *Process {
	return SpawnWith(t, nil, program, args...)
}

// SpawnWith is Spawn with variables, each NAME=VALUE. A program's absolute path is taken as it is.
func SpawnWith(t testing.TB, env []string, program string, args ...string) *Process {
	p := &Process{t: t, args: append([]string{program}, args...), env: env, output: filepath.Join(t.TempDir(), "output")}
	p.Start()
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			t.Logf("%s:\n%s", strings.Join(p.args, " "), p.Output())
		}
	})
	return p
}

// Start starts a process that has exited.
func (p *Process) Start() {
	output, err := os.Create(p.output)
	must(p.t, err)
	defer output.Close()
	program := p.args[0]
	if !filepath.IsAbs(program) {
		program = Program(program)
	}
	cmd := exec.Command(program, p.args[1:]...)
	// An empty environment keeps the developer's settings and proxies out.
	cmd.Stdout, cmd.Stderr, cmd.Env = output, output, append([]string{"TMPDIR=" + filepath.Dir(p.output)}, p.env...)
	exited, err := processtest.Start(cmd)
	must(p.t, err)
	p.cmd, p.exited = cmd, exited
}

// Program returns the path of one of the programs that Main has built.
func Program(name string) string { return filepath.Join(binaries, name) }

// Memory returns a line of the process's status in /proc, such as VmRSS, in MiB.
func (p *Process) Memory(name string) (mib float64) {
	select {
	case <-p.exited:
		p.t.Fatalf("%s has ended: %v", strings.Join(p.args, " "), p.cmd.ProcessState)
	default:
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	must(p.t, err)
	_, line, _ := strings.Cut(string(status), name+":")
	_, err = fmt.Sscan(line, &mib)
	must(p.t, err)
	return mib / 1024
}

// CPUTime returns what the process has used so far.
func (p *Process) CPUTime() time.Duration {
	select {
	case <-p.exited:
		return p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
	default:
	}
	const tick, userField = 10 * time.Millisecond, 11
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.cmd.Process.Pid))
	must(p.t, err)
	_, rest, _ := strings.Cut(string(stat), ") ")
	var user, system time.Duration
	_, err = fmt.Sscan(strings.Join(strings.Fields(rest)[userField:], " "), &user, &system)
	must(p.t, err)
	return (user + system) * tick
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal, unless the process has exited.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// HasEnded reports whether the process has exited.
func (p *Process) HasEnded() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Kill sends SIGKILL and waits.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Wait returns the exit status.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.t.Fatalf("%s does not exit", p.args[0])
	}
	return p.cmd.ProcessState.ExitCode()
}

// Output returns what the process has written since it last started.
func (p *Process) Output() string {
	output, err := os.ReadFile(p.output)
	must(p.t, err)
	return string(output)
}

// Await waits until the output holds phrase.
func (p *Process) Await(phrase string) {
	p.t.Helper()
	for deadline := time.Now().Add(Patience); !strings.Contains(p.Output(), phrase); {
		select {
		case <-p.exited:
			deadline = time.Time{}
		case <-time.After(10 * time.Millisecond):
		}
		if time.Now().After(deadline) && !strings.Contains(p.Output(), phrase) {
			p.t.Fatalf("%s never said %q", p.args[0], phrase)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
