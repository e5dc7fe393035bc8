// Package deploy tests the Dockerfile, the compose file and the chart.
//
// Most tests only render and inspect them. Two run them, on an engine of their own with stand-in base images,
// and skip unless the script isolate has started them, as `make test-compose` and `make test-kubernetes` do.
package deploy

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/speechfeed/speechfeed/tests/e2e/cluster"
)

const root = "../.."

// longWait bounds a command or a wait on a busy machine. It only turns a hang into a failure.
const longWait = 10 * time.Minute

var daemons = []string{"coordinator", "worker", "consumer"}

func TestMain(m *testing.M) {
	cluster.Main(m, "./check-epoch", "./lending-runc", root+"/deploy/make-credentials")
}

// clone returns the absolute path of root.
func clone(t *testing.T) string {
	path, err := filepath.Abs(root)
	must(t, err)
	return path
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(longWait); !holds(); time.Sleep(500 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// A step is a part of a test that may rely on what the steps before it have left in the engine.
type step struct {
	name string
	run  func(*testing.T, *engine)
}

func runInTurn(t *testing.T, e *engine, steps []step) {
	for _, s := range steps {
		if !t.Run(s.name, func(t *testing.T) { s.run(t, e) }) {
			return
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, pathInClone string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(root, pathInClone))
	must(t, err)
	return string(content)
}

func write(t *testing.T, folder, name, content string) string {
	t.Helper()
	path := filepath.Join(folder, name)
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// find skips the test if a program is not on PATH, except in CI.
func find(t *testing.T, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil && os.Getenv("CI") != "true" {
		t.Skipf("%v: run `make deploy-tools` and put .tools/conda/bin on PATH", err)
	}
	must(t, err)
	return path
}

// tool is an installed program that sees none of the developer's settings, and so none of their clusters.
type tool struct {
	t    *testing.T
	path string
	env  []string
}

func newTool(t *testing.T, program string, env ...string) tool {
	t.Helper()
	return tool{t, find(t, program), append(env, "HOME="+t.TempDir())}
}

func (c tool) try(stdin string, args ...string) (stdout, stderr string, err error) {
	var out, log strings.Builder
	// The test's own context has ended by the time of its cleanups.
	ctx, cancel := context.WithTimeout(context.Background(), longWait)
	defer cancel()
	cmd := exec.CommandContext(ctx, c.path, args...)
	cmd.WaitDelay = cluster.Patience
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = c.env, strings.NewReader(stdin), &out, &log
	err = cmd.Run()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s", filepath.Base(c.path), strings.Join(args, " "), err, &log)
	}
	return out.String(), log.String(), err
}

func (c tool) run(args ...string) string {
	c.t.Helper()
	stdout, _, err := c.try("", args...)
	must(c.t, err)
	return stdout
}

func (c tool) decode(into any, args ...string) {
	c.t.Helper()
	must(c.t, json.Unmarshal([]byte(c.run(args...)), into))
}
