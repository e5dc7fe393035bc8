package runner_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/internal/python"
	"github.com/speechfeed/speechfeed/internal/python/runner"
)

const source = `
import ctypes, os, random, sys, time
calls = 0
def pid(text): return os.getpid()
def fail(text): print("about to"); raise ValueError("no " + text)
def leave(text): sys.exit(3)
def hang(text):
    time.sleep(1e4 if text == "bad" else 0)
    return 1
def crash(text): return ctypes.string_at(0) if text == "bad" else 1
def crash_once(path):
    if not os.path.exists(path):
        open(path, "w").close()
        os._exit(9)
    return 7
def talk(text): print("x" * 200_000, "hello", file=sys.stderr); return 1
def count(text):
    global calls
    calls += 1
    return calls
def draw(text): return random.getrandbits(60)
def variable(name): return len(os.environ.get(name, ""))
def cores(text): return len(os.sched_getaffinity(0))
def scribble(text): os.write(4, b"1 2\n"); return 1
def echo(text): return int(text.encode().hex() or "0", 16)
`

// A client calls the functions of source with a text, for an integer.
type client struct {
	*runner.Pool
	notes []string
}

func newClient(t *testing.T) *client {
	c := &client{Pool: runner.NewPool(jobtest.Interpreter(t))}
	t.Cleanup(c.Close)
	return c
}

func function(name string) *python.Function {
	return &python.Function{Call: "my.py:" + name, Source: source}
}

func rowOf(text string) python.Row {
	return python.Row{Key: text, Seed: uint64(len(text)), Arguments: []python.Value{{Type: python.Text, Text: text}}}
}

func (c *client) note(note string) { c.notes = append(c.notes, note) }

func (c *client) call(ctx context.Context, f *python.Function, text string) (number int, err error) {
	results := []python.Value{{Name: "n", Type: python.Integer}}
	if err := c.Caller(ctx, c.note).Call(f, rowOf(text), results); err != nil {
		return 0, err
	}
	_, err = fmt.Sscan(results[0].Text, &number)
	return number, err
}

func (c *client) must(t *testing.T, f *python.Function, text string) int {
	t.Helper()
	number, err := c.call(t.Context(), f, text)
	if err != nil {
		t.Error(err)
	}
	return number
}

func TestAFaultGivesAMessageAndThePoolGoesOn(t *testing.T) {
	c := newClient(t)
	for name, phrases := range map[string][]string{
		"fail":     {"it raised ValueError: no bad", `"my.py", line 5`, "It printed: about to"},
		"leave":    {"SystemExit: 3"},
		"hang":     {"did not return within 1s", `"my.py", line 8 in hang`},
		"crash":    {"segmentation fault", `"my.py", line 10 in crash`},
		"scribble": {`its process has replied "1 2`},
		"count":    {`another result when it was called again for 'bad'`, "repeatable: false"},
	} {
		f := function(name)
		if name == "hang" {
			f.Timeout = time.Second
		}
		_, err := c.call(t.Context(), f, "bad")
		jobtest.RequireError(t, err, append(phrases, f.Call)...)
		c.must(t, function("pid"), "")
	}
	counter := function("count")
	counter.Unrepeatable = true
	if first := c.must(t, counter, ""); c.must(t, counter, "") != first+1 {
		t.Error("a function that may keep state was called twice for a row")
	}
}

func TestACrashOrAPrintOnlyGivesANote(t *testing.T) {
	c := newClient(t)
	if got := c.must(t, function("crash_once"), filepath.Join(t.TempDir(), "crashed")); got != 7 {
		t.Errorf("got %d after a crash", got)
	}
	talk := function("talk")
	for i := range 40 {
		c.must(t, talk, fmt.Sprint("u", i))
	}
	// These are the crash, the first eight prints, the 16th and the 32nd.
	if len(c.notes) != 11 || !strings.Contains(c.notes[0], "exit status 9") ||
		!strings.HasPrefix(c.notes[10], `my.py:talk printed for utterance "u31": xxx`) || !strings.HasSuffix(c.notes[10], "x hello") || len(c.notes[10]) > 5000 {
		t.Errorf("%d notes: %.80q", len(c.notes), c.notes)
	}
}

func TestComputeNamesTheRowThatEndedItsChild(t *testing.T) {
	f := function("hang")
	f.Timeout = time.Second
	c := newClient(t)
	for _, f := range []*python.Function{f, function("crash")} {
		_, err := c.Compute(t.Context(), f, []python.Row{rowOf("a"), rowOf("bad"), rowOf("c")}, []python.Value{{Name: "n", Type: python.Integer}}, c.note)
		if failed, ok := errors.AsType[*runner.RowError](err); !ok || failed.Index != 1 {
			t.Errorf("%s: got %#v", f.Call, err)
		}
	}
}

func TestChildrenAreFewDrawAlikeAndEndWithThePool(t *testing.T) {
	c, pid, draw := newClient(t), function("pid"), function("draw")
	var pids, draws sync.Map
	var running sync.WaitGroup
	for range 4 * c.Size() {
		running.Go(func() {
			pids.Store(c.must(t, pid, ""), true)
			draws.Store(c.must(t, draw, "a"), true)
		})
	}
	running.Wait()
	draws.Delete(c.must(t, draw, "a"))
	for other := range draws.Range {
		t.Errorf("the same seed also gave %d", other)
	}
	if c.must(t, draw, "a") == c.must(t, draw, "ab") {
		t.Error("two seeds gave the same draw")
	}
	c.Close()
	children := 0
	for pid := range pids.Range {
		children++
		if err := syscall.Kill(pid.(int), 0); err == nil {
			t.Errorf("the child %d has outlived its pool", pid)
		}
	}
	if children > c.Size() {
		t.Errorf("%d children for %d cores", children, c.Size())
	}
}

func TestACallThatIsGivenUpEndsItsChild(t *testing.T) {
	c := newClient(t)
	pid := c.must(t, function("pid"), "")
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := c.call(ctx, function("hang"), "bad"); !errors.Is(err, context.DeadlineExceeded) || syscall.Kill(pid, 0) == nil {
		t.Errorf("got %v, or the child lives", err)
	}
}

func TestAChildGetsNoCredentials(t *testing.T) {
	passes := map[string]bool{
		"SPEECHFEED_NATS_PASSWORD": false, "AWS_ACCESS_KEY_ID": false, "HF_TOKEN": false, "WANDB_API_KEY": false,
		"GOOGLE_APPLICATION_CREDENTIALS": false, "HF_HOME": true, "TOKENIZER_FOLDER": true, "MONKEY": true,
	}
	for name := range passes {
		t.Setenv(name, "value")
	}
	t.Setenv("PROXY_WITH_LOGIN", "http://me:secret@127.0.0.1")
	passes["PROXY_WITH_LOGIN"] = false
	c, variable := newClient(t), function("variable")
	for name, want := range passes {
		if got := c.must(t, variable, name) > 0; got != want {
			t.Errorf("%s reaches the child: %t", name, got)
		}
	}
}

func TestAWrongInterpreterIsNamed(t *testing.T) {
	for name, phrase := range map[string]string{"no-such-python": "name an interpreter with --python", "false": "false does not run as Python"} {
		_, err := runner.NewPool(name).Fingerprint(t.Context())
		jobtest.RequireError(t, err, phrase)
	}
}

func TestFreshPoolsShareTheBoundButNoChild(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	first, pid := newClient(t), function("pid")
	owners := map[int]*client{}
	for range first.Size() + 1 {
		c := &client{Pool: first.Fresh()}
		t.Cleanup(c.Close)
		owners[c.must(t, pid, "")] = c
	}
	living := 0
	for pid := range owners {
		if syscall.Kill(pid, 0) == nil {
			living++
		}
	}
	if len(owners) != first.Size()+1 || living != first.Size() {
		t.Errorf("%d children have started and %d live, for %d cores", len(owners), living, first.Size())
	}
}

func TestAFunctionIsNotBoundToACore(t *testing.T) {
	if runtime.GOOS != "linux" || runtime.NumCPU() == 1 {
		t.Skip("it needs Linux and two cores")
	}
	c, cores := newClient(t), function("cores")
	for range 20 {
		if got := c.must(t, cores, ""); got != runtime.NumCPU() {
			t.Fatalf("it has %d of %d cores", got, runtime.NumCPU())
		}
	}
}

func TestAnyTextReachesTheFunction(t *testing.T) {
	c, echo := newClient(t), function("echo")
	for text, want := range map[string]int{"": 0, ",": 0x2c, "\"],\\\n\x00": 0x225d2c5c0a00, "\u2028é": 0xe280a8c3a9, "\xff": 0xefbfbd} {
		if got := c.must(t, echo, text); got != want {
			t.Errorf("%q arrived as %x", text, got)
		}
	}
}
