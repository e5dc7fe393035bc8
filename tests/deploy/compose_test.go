package deploy

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/speechfeed/speechfeed/tests/e2e/cluster"
)

type service struct {
	Image       string
	Build       *struct{ Context, Dockerfile string }
	Command     []string
	Environment map[string]string
	User        string
	Deploy      struct{ Replicas int }
	Volumes     []composeVolume
	Ports       []any
	ReadOnly    bool     `json:"read_only"`
	CapDrop     []string `json:"cap_drop"`
}

type composeVolume struct {
	Type, Source, Target string
	ReadOnly             bool `json:"read_only"`
}

type project struct {
	Services map[string]service
	Networks map[string]struct{ Internal bool }
}

func composeConfig(t *testing.T, env ...string) (p project) {
	newTool(t, "docker-compose", env...).decode(&p,
		"--file", filepath.Join(root, "docker-compose.yml"), "--env-file", os.DevNull, "config", "--format", "json")
	return p
}

func (p project) sandbox(h *host, name string, replica int) *sandbox {
	s := h.sandbox(fmt.Sprintf("%s-%d", name, replica), func(hostname, _ string) string {
		if _, ok := p.Services[hostname]; !ok {
			h.t.Fatalf("%s dials %s, which is no service", name, hostname)
		}
		return hostname + "-0"
	})
	for _, volume := range p.Services[name].Volumes {
		s.mounts[volume.Target] = h.folder(volume.Source)
	}
	return s
}

func (p project) start(s *sandbox, name string) *cluster.Process {
	service := p.Services[name]
	if service.Build != nil {
		// `config` does not notice a missing context.
		_, err := os.Stat(filepath.Join(service.Build.Context, service.Build.Dockerfile))
		must(s.t, err)
		service.Image = "speechfeed"
	}
	return s.start(service.Image, service.Command, service.Environment)
}

func TestTheComposeFileDeliversTheExample(t *testing.T) {
	t.Parallel()
	p, h := composeConfig(t), newHost(t)
	started := map[string][]*cluster.Process{}
	for name, service := range p.Services {
		for replica := range max(1, service.Deploy.Replicas) {
			started[name] = append(started[name], p.start(p.sandbox(h, name, replica), name))
		}
	}
	requireSuccess(t, started["client"][0])

	p.start(p.sandbox(h, "worker", len(started["worker"])), "worker").Await("joined")
	for _, worker := range started["worker"] {
		worker.Kill()
	}
	client := p.sandbox(h, "client", 0)
	pullTheExample(client, p.Services["client"].Environment["SPEECHFEED_SOCKET"])
}

func TestComposeServicesAreConfined(t *testing.T) {
	t.Parallel()
	p := composeConfig(t)
	for name, service := range p.Services {
		if !service.ReadOnly || !slices.Equal(service.CapDrop, []string{"ALL"}) || len(service.Ports) > 0 {
			t.Errorf("%s can write to its root, keeps capabilities or publishes a port", name)
		}
	}
	if len(p.Networks) != 1 || !p.Networks["default"].Internal {
		t.Errorf("the networks are %v, want one internal one", p.Networks)
	}
}

func TestComposeServesTheHostsDataAndTrainers(t *testing.T) {
	t.Parallel()
	p := composeConfig(t, "DATA_DIR=/mnt/my speech", "SOCKET_DIR=/home/me/run", "TRAINER_USER=1000:100")
	for _, name := range []string{"coordinator", "worker"} {
		service := p.Services[name]
		if !slices.Contains(service.Volumes, composeVolume{"bind", "/mnt/my speech", "/mnt/my speech", true}) ||
			!slices.Contains(service.Command, "--allow=/mnt/my speech,/example") {
			t.Errorf("%s cannot read the data at the host's path: %+v", name, service)
		}
	}
	for _, name := range []string{"consumer", "client"} {
		service := p.Services[name]
		if !slices.Contains(service.Volumes, composeVolume{"bind", "/home/me/run", "/run/speechfeed", false}) || service.User != "1000:100" {
			t.Errorf("%s does not share its socket with the trainer: %+v", name, service)
		}
	}
}
