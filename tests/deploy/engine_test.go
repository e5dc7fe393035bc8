package deploy

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/tests/e2e/cluster"
)

const containerdSocket = "/run/containerd/containerd.sock"

// containerdConfig also sets up what a kubelet needs of it. Its arguments are its folder and that of the network plugins.
const containerdConfig = `version = 2
root = "%[1]s/containerd"
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "pause:stand-in"
  restrict_oom_score_adj = true
  cni = {bin_dir = %[2]q, conf_dir = "%[1]s/cni"}
`

// An engine is a dockerd and its containerd, on the host that the script isolate has made. They have the stand-in images.
type engine struct {
	// folder holds the state of both.
	folder string
	// tools is the folder that `make container-tools` fills.
	tools string
	// env leads programs to the engine and to its tools.
	env []string
}

// startEngine skips the test if the host is not isolated. On one that is, an engine that does not start is a failure.
func startEngine(t *testing.T) *engine {
	if os.Getenv("ISOLATED") != "true" {
		t.Skip("no engine starts here: " + cmp.Or(os.Getenv("NOT_ISOLATED"), "run `make test-compose` or `make test-kubernetes` as root"))
	}
	// The paths of sockets lie under it, and a test's own folder is too long for them.
	folder, err := os.MkdirTemp("", "")
	must(t, err)
	e := &engine{folder: folder, tools: filepath.Join(clone(t), ".tools/containers")}
	e.findTools(t)

	// An engine that has to turn forwarding on also forbids it for all networks but its own.
	write(t, "/proc/sys/net/ipv4", "ip_forward", "1")
	must(t, os.Mkdir(filepath.Join(folder, "cni"), 0o755))
	config := write(t, folder, "containerd.toml", fmt.Sprintf(containerdConfig, folder, e.debian("usr/lib/cni")))
	containerd := e.spawn(t, e.debian("usr/bin/containerd"), "--config", config, "--log-level", "warn")
	e.awaitAnswer(t, containerd, "ctr version")
	dockerd := e.spawn(t, e.debian("usr/sbin/dockerd"), "--data-root", filepath.Join(folder, "docker"), "--containerd", containerdSocket,
		"--config-file", write(t, folder, "daemon.json", "{}"), "--log-level", "warn")
	e.awaitAnswer(t, dockerd, "docker info")

	// This script needs the developer's settings, to find Go's caches.
	makeStandIns := tool{t, "./make-stand-ins", append(os.Environ(), "PATH="+e.folder+"/bin:"+os.Getenv("PATH"),
		"DOCKER_CONFIG="+e.folder+"/.docker", "DOCKER_HOST=unix:///run/docker.sock", "DOCKER_CONTEXT=")}
	makeStandIns.run(jobtest.Interpreter(t), cluster.Program("servers"), e.tools)
	return e
}

func (e *engine) debian(path string) string { return filepath.Join(e.tools, "debian", path) }

// findTools sets env, and links the programs that go by other names than they were unpacked with.
func (e *engine) findTools(t *testing.T) {
	conda, bin, plugins := filepath.Join(e.tools, "conda/bin"), filepath.Join(e.folder, "bin"), filepath.Join(e.folder, ".docker/cli-plugins")
	links := map[string]string{
		bin + "/runc": cluster.Program("lending-runc"), bin + "/real-runc": e.debian("usr/sbin/runc"),
		bin + "/docker": conda + "/docker", bin + "/docker-init": e.debian("usr/bin/tini-static"),
		plugins + "/docker-buildx": conda + "/docker-buildx", plugins + "/docker-compose": conda + "/docker-compose",
	}
	for _, name := range []string{"iptables", "iptables-save", "iptables-restore", "ip6tables", "ip6tables-save", "ip6tables-restore"} {
		links[bin+"/"+name] = e.debian("usr/sbin/xtables-legacy-multi")
	}
	for link, target := range links {
		if _, err := os.Stat(target); err != nil {
			t.Fatalf("%v: run `make container-tools`", err)
		}
		must(t, os.MkdirAll(filepath.Dir(link), 0o755))
		must(t, os.Symlink(target, link))
	}
	libraries, _ := filepath.Glob(e.debian("usr/lib/*-linux-gnu"))
	more, _ := filepath.Glob(e.debian("lib/*-linux-gnu"))
	if len(libraries) == 0 {
		t.Fatalf("%s has no libraries: remove it and run `make container-tools`", e.tools)
	}
	e.env = []string{
		"PATH=" + strings.Join([]string{bin, filepath.Dir(jobtest.Interpreter(t)), e.debian("usr/bin"), e.debian("usr/sbin"), os.Getenv("PATH")}, ":"),
		"LD_LIBRARY_PATH=" + strings.Join(append(libraries, more...), ":"), "XTABLES_LIBDIR=" + libraries[0] + "/xtables",
		"HOME=" + e.folder, "TMPDIR=" + os.TempDir(), "COMPOSE_BAKE=false",
	}
}

// with returns the same engine, for programs that get more variables.
func (e *engine) with(variables ...string) *engine {
	more := *e
	more.env = append(variables, e.env...)
	return &more
}

func (e *engine) spawn(t *testing.T, program string, args ...string) *cluster.Process {
	return cluster.SpawnWith(t, e.env, program, args...)
}

func (e *engine) awaitAnswer(t *testing.T, daemon *cluster.Process, command string) {
	await(t, command, func() bool {
		if daemon.HasEnded() {
			t.Fatalf("the daemon ended before it answered `%s`:\n%s", command, daemon.Output())
		}
		_, err := e.try(t, command)
		return err == nil
	})
}

// try runs a script in the clone, as a user would type it, and returns its standard output.
func (e *engine) try(t *testing.T, script string) (string, error) {
	stdout, _, err := tool{t, find(t, "bash"), e.env}.try("", "-e", "-o", "pipefail", "-c", "cd "+quoted(clone(t))+"\n"+script)
	if err != nil {
		err = fmt.Errorf("%w%s", err, stdout)
	}
	return strings.TrimSpace(stdout), err
}

// shell is try for a script that must succeed.
func (e *engine) shell(t *testing.T, script string) string {
	t.Helper()
	began := time.Now()
	stdout, err := e.try(t, script)
	must(t, err)
	if took := time.Since(began); took > 2*time.Second {
		t.Logf("%.0f s: %.100q", took.Seconds(), script)
	}
	return stdout
}

// expect runs a script, and demands a phrase in its output.
func (e *engine) expect(t *testing.T, script, phrase string) {
	t.Helper()
	if output := e.shell(t, script); !strings.Contains(output, phrase) {
		t.Fatalf("%s\nprinted %q, want %q in it", script, output, phrase)
	}
}

// awaitOutput runs a script until it prints exactly want.
func (e *engine) awaitOutput(t *testing.T, script, want string) {
	t.Helper()
	await(t, fmt.Sprintf("%q from %s", want, script), func() bool {
		output, err := e.try(t, script)
		return err == nil && output == want
	})
}

func quoted(words ...string) string {
	for i, word := range words {
		words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(words, " ")
}
