package layout

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const (
	// library is the package at the module's root.
	library = "github.com/speechfeed/speechfeed"
	module  = library + "/"
)

// layers lists the packages from the bottom up. A package imports only from earlier layers. One that is not listed
// belongs to the nearest listed folder above it, and may import the other packages of that folder.
var layers = [][]string{
	{"internal/base"},
	{"pkg/example", "internal/batch", "internal/storage/pathname", "internal/storage/cachedir", "internal/control/status", "internal/control/health"},
	{"internal/dsp", "internal/storage", "internal/job/format", "internal/python"},
	{"internal/text", "internal/audio", "internal/array", "internal/index/catalog", "internal/python/runner"},
	{"pkg/plan", "pkg/featurize", "pkg/transport", "internal/index/probe"},
	{"internal/job", "internal/dataset/overview", "internal/daemon/terminal"},
	{"internal/order", "internal/manifest", "internal/recipe", "internal/control/message"},
	{"internal/index", "internal/maker", "internal/control", "internal/control/lease", "internal/sched", "internal/daemon/metrics", "internal/cli/reference"},
	{"internal/dataset", "internal/daemon", "internal/daemon/broker"},
	{"internal/explain", "internal/coordinator", "internal/worker", "internal/consumer"},
	{"internal/explain/page", "internal/daemon/embedded", "internal/consumer/socket"},
	{"internal/cli", "internal/daemon/coordinatord", "internal/daemon/workerd", "internal/daemon/consumerd"},
	{"cmd", library},
}

// keepers names the only packages that may import a dependency.
var keepers = map[string][]string{
	"go.etcd.io/":                     {"internal/control/lease", "internal/daemon/embedded"},
	"github.com/nats-io/nats-server/": {"internal/daemon/broker", "internal/daemon/embedded"},
	"github.com/spf13/viper":          {"internal/daemon"},
	"github.com/parquet-go/":          {"internal/manifest"},
	"github.com/aws/":                 {"internal/storage"},
	"github.com/Azure/":               {"internal/storage"},
	"golang.org/x/oauth2":             {"internal/storage"},
}

// place returns the nearest listed folder at or above a package, and its layer. The layer is -1 if there is none.
func place(path string) (layer int, folder string) {
	layer = -1
	for i, folders := range layers {
		for _, f := range folders {
			if (path == f || strings.HasPrefix(path, f+"/")) && len(f) > len(folder) {
				layer, folder = i, f
			}
		}
	}
	return layer, folder
}

func TestImportsPointDownwards(t *testing.T) {
	listing, err := exec.Command("go", "list", "-f", `{{if .GoFiles}}{{.ImportPath}} {{join .Imports " "}}{{end}}`,
		library, module+"cmd/...", module+"pkg/...", module+"internal/...").Output()
	if err != nil || len(listing) == 0 {
		t.Fatalf("go list: %v", err)
	}
	for line := range strings.Lines(strings.ReplaceAll(string(listing), module, "./")) {
		paths := strings.Fields(line)
		importer := strings.TrimPrefix(paths[0], "./")
		if strings.HasSuffix(importer, "test") {
			continue
		}
		layer, top := place(importer)
		if layer < 0 {
			t.Errorf("%s has no layer", importer)
		}
		for _, path := range paths[1:] {
			if own, ok := strings.CutPrefix(path, "./"); ok {
				if otherLayer, otherTop := place(own); otherTop != top && otherLayer >= layer {
					t.Errorf("%s imports %s, which is not below it", importer, own)
				}
			}
			for dependency, allowed := range keepers {
				if strings.HasPrefix(path, dependency) && !slices.Contains(allowed, top) {
					t.Errorf("%s imports %s, which only %v may", importer, path, allowed)
				}
			}
		}
	}
}

// A daemon that links only its own work stays small, and cannot come to depend on another's.
func TestEachDaemonLinksOnlyItsOwnWork(t *testing.T) {
	const (
		parquet    = "github.com/parquet-go/parquet-go"
		s3         = "github.com/aws/aws-sdk-go-v2/config"
		etcdServer = "go.etcd.io/etcd/server/v3/embed"
		natsServer = "github.com/nats-io/nats-server/v2/server"
	)
	planner := []string{"internal/dataset", "internal/index", "internal/manifest", "internal/explain", parquet}
	unwanted := map[string][]string{
		"cmd/consumer":    slices.Concat(planner, []string{"internal/maker", "internal/python/runner", "internal/storage", "internal/audio", s3, etcdServer}),
		"cmd/worker":      slices.Concat(planner, []string{"internal/recipe", etcdServer, natsServer}),
		"cmd/coordinator": {"internal/maker", "internal/explain", "internal/recipe", etcdServer, natsServer},
	}
	all := linkedBy(t, "cmd/speechfeed")
	for command, packages := range unwanted {
		linked := linkedBy(t, command)
		for _, name := range packages {
			if slices.Contains(linked, name) {
				t.Errorf("%s links %s", command, name)
			}
			if !slices.Contains(all, name) {
				t.Errorf("not even cmd/speechfeed links %s: has it been renamed?", name)
			}
		}
	}
}

func linkedBy(t *testing.T, command string) []string {
	t.Helper()
	listing, err := exec.Command("go", "list", "-deps", module+command).Output()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	return strings.Fields(strings.ReplaceAll(string(listing), module, ""))
}
