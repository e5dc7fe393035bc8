package deploy

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/speechfeed/speechfeed/internal/engine/enginetest"
	"github.com/speechfeed/speechfeed/internal/storage/storagetest"
)

const socketPath = "/run/speechfeed/consumer.sock"

var (
	servers = []string{"etcd", "nats"}
	daemons = []string{"coordinator", "worker", "consumer"}
)

// renderToRun renders the chart with a socket group to which this user may give a file.
func renderToRun(t *testing.T, release string, args ...string) []object {
	if os.Getuid() != 0 {
		args = append(args, fmt.Sprintf("--set=consumer.socket.group=%d", os.Getgid()))
	}
	return render(t, release, args...)
}

func secret(name string, values map[string]string) object {
	o := object{Kind: "Secret", Metadata: metadata{Name: name}, Data: map[string]string{}}
	for key, value := range values {
		o.Data[key] = base64.StdEncoding.EncodeToString([]byte(value))
	}
	return o
}

func (n *node) helmTest() *runningPod {
	test := n.component("test")[0]
	requireSuccess(n.t, n.start(test))
	return test
}

func TestTheDefaultChartDeliversTheExample(t *testing.T) {
	t.Parallel()
	n := newNode(t, renderToRun(t, "speechfeed"))
	n.up(slices.Concat(servers, daemons)...)
	test := n.helmTest()
	requireSocketForGroup(t, test)
	requireClosedServers(t, n)

	// What the disruption budgets allow at once.
	for _, component := range []string{"etcd", "coordinator", "worker"} {
		process := n.component(component)[0].process
		process.Signal(syscall.SIGTERM)
		process.Wait()
	}
	pullTheExample(test.sandbox, socketPath)
}

func requireSocketForGroup(t *testing.T, trainer *runningPod) {
	socket, err := os.Stat(trainer.path(socketPath))
	must(t, err)
	group := int(socket.Sys().(*syscall.Stat_t).Gid)
	if socket.Mode().Perm() != 0o660 || !slices.Contains(trainer.Spec.SecurityContext.SupplementalGroups, group) {
		t.Errorf("the socket has mode %v and group %d, want it open to the trainer's group and no other", socket.Mode(), group)
	}
	folder, err := os.Stat(filepath.Dir(trainer.path(socketPath)))
	if must(t, err); folder.Mode().Perm() != 0o775 {
		t.Errorf("the socket's folder has mode %v", folder.Mode())
	}
}

func requireClosedServers(t *testing.T, n *node) {
	_, err := nats.Connect(n.component("nats")[0].port("nats"))
	enginetest.RequireError(t, err, "Authorization Violation")

	keys := n.secret("speechfeed-etcd")
	pair, err := tls.X509KeyPair([]byte(keys["tls.crt"]), []byte(keys["tls.key"]))
	must(t, err)
	for _, port := range []string{"client", "peer"} {
		for _, certificates := range [][]tls.Certificate{nil, {pair}} {
			transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true, Certificates: certificates}, DisableKeepAlives: true}
			reply, err := (&http.Client{Transport: transport}).Get("https://" + n.component("etcd")[0].port(port) + "/version")
			if err == nil {
				reply.Body.Close()
			}
			if (err == nil) != (certificates != nil) {
				t.Errorf("etcd's %s port, with %d certificates: %v", port, len(certificates), err)
			}
		}
	}
	// The processes dial loopback, and so never check the names.
	worker := n.component("worker")[0]
	for endpoint := range strings.SplitSeq(n.environment(worker, worker.Spec.Containers[0])["SPEECHFEED_ETCD"], ",") {
		u, err := url.Parse(endpoint)
		must(t, err)
		must(t, pair.Leaf.VerifyHostname(u.Hostname()))
	}
}

func TestTheChartWithEverythingDeliversItsData(t *testing.T) {
	s3 := storagetest.StartS3(t)
	objects := renderToRun(t, "all", "--values=testdata/everything.yaml")
	natsTLS := named(t, render(t, "other"), "Secret", "other-speechfeed-etcd")
	natsTLS.Metadata.Name = "nats-tls"
	n := newNode(t, append(objects, natsTLS,
		secret("nats-login", map[string]string{"username": "7", "password": `12k $x #"y`}),
		secret("s3", map[string]string{
			"AWS_ACCESS_KEY_ID": storagetest.AccessKey, "AWS_SECRET_ACCESS_KEY": storagetest.SecretKey, "AWS_ENDPOINT_URL": s3.Endpoint,
		})))
	// The job and most audio are on the claim, and ten files in S3.
	data := filepath.Join(n.folder("corpora"), "read")
	must(t, os.CopyFS(data, os.DirFS(n.example)))
	list, err := os.ReadFile(filepath.Join(data, "corpus/data.list"))
	must(t, err)
	write(t, data, "corpus/data.list", strings.Replace(string(list), "corpus/", s3.Upload(n.example, "speech")+"/corpus/", 10))

	n.up(slices.Concat(servers, daemons)...)
	test := n.helmTest()
	if catalogs, _ := os.ReadDir(n.folder("catalogs")); len(catalogs) == 0 {
		t.Error("the coordinator keeps nothing in its cache volume")
	}

	outside := test.start("speechfeed", []string{"check-epoch", "/example/job.yaml"}, map[string]string{"SPEECHFEED_SOCKET": socketPath})
	if outside.Wait() != 1 || !strings.Contains(outside.Output(), "--allow") {
		t.Errorf("a job outside the data got %q, want a refusal", outside.Output())
	}
}

func TestTheChartUsesExternalServers(t *testing.T) {
	t.Parallel()
	objects := renderToRun(t, "guest", "--values=testdata/external.yaml")
	for _, o := range objects {
		if slices.Contains(servers, o.Metadata.Labels.component()) {
			t.Errorf("the release has the %s %s", o.Kind, o.Metadata.Name)
		}
	}
	for _, o := range render(t, "speechfeed") {
		if slices.Contains(servers, o.Metadata.Labels.component()) {
			objects = append(objects, o)
		}
	}
	n := newNode(t, objects)
	n.up(slices.Concat(servers, daemons)...)
	n.helmTest()
}
