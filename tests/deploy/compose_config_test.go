package deploy

import (
	"crypto/tls"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/speechfeed/speechfeed/tests/e2e/cluster"
)

type service struct {
	Command     []string
	User        string
	Environment map[string]string
	DependsOn   map[string]struct{ Condition string } `json:"depends_on"`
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

func TestComposeServicesAreConfined(t *testing.T) {
	t.Parallel()
	p := composeConfig(t)
	for name, service := range p.Services {
		if !service.ReadOnly || !slices.Equal(service.CapDrop, []string{"ALL"}) || len(service.Ports) > 0 {
			t.Errorf("%s can write to its root, keeps capabilities or publishes a port", name)
		}
		if slices.Contains(service.Volumes, composeVolume{"volume", "credentials", "/run/credentials", true}) !=
			(service.DependsOn["credentials"].Condition == "service_completed_successfully") {
			t.Errorf("%s may change the credentials, or start before they are made", name)
		}
	}
	if len(p.Networks) != 1 || !p.Networks["default"].Internal {
		t.Errorf("the networks are %v, want one internal one", p.Networks)
	}
}

func TestComposesCertificateCoversTheDaemonsURLs(t *testing.T) {
	t.Parallel()
	p, folder := composeConfig(t), t.TempDir()
	tool{t, cluster.Program("make-credentials"), nil}.run(folder)
	pair, err := tls.LoadX509KeyPair(folder+"/tls/tls.crt", folder+"/tls/tls.key")
	must(t, err)
	for _, daemon := range daemons {
		requireNamed(t, pair, p.Services[daemon].Environment["SPEECHFEED_ETCD"])
		requireNamed(t, pair, p.Services[daemon].Environment["SPEECHFEED_NATS"])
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
