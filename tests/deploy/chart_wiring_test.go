package deploy

import (
	"crypto/tls"
	"encoding/base64"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestTheTrainerJobFindsTheDefaultSocket(t *testing.T) {
	t.Parallel()
	objects := render(t, "speechfeed")
	consumer := named(t, objects, "DaemonSet", "speechfeed-consumer").pod().Spec
	socket := pathOnNode(t, consumer, consumer.Containers[0].flag("socket"))
	group, err := strconv.Atoi(consumer.Containers[0].flag("socket-group"))
	must(t, err)
	for _, client := range []object{
		named(t, parse(t, read(t, "deploy/helm/trainer-job.yaml")), "Job", "trainer"),
		named(t, objects, "Pod", "speechfeed-test"),
	} {
		spec := client.pod().Spec
		got, groups := pathOnNode(t, spec, spec.Containers[0].variable("SPEECHFEED_SOCKET")), spec.SecurityContext.SupplementalGroups
		if got != socket || !slices.Contains(groups, group) {
			t.Errorf("%s looks for %s with the groups %v, but the consumer serves %s to the group %d", client.Metadata.Name, got, groups, socket, group)
		}
	}
}

// pathOnNode returns where a file of a pod's first container lies on the node.
func pathOnNode(t *testing.T, spec podSpec, file string) string {
	t.Helper()
	for _, mount := range spec.Containers[0].VolumeMounts {
		rest, isInside := strings.CutPrefix(file, mount.MountPath+"/")
		for _, volume := range spec.Volumes {
			if isInside && volume.Name == mount.Name && volume.HostPath.Path != "" {
				return path.Join(volume.HostPath.Path, rest)
			}
		}
	}
	t.Fatalf("%q of %s lies in none of the node's folders", file, spec.Containers[0].Name)
	return ""
}

func TestTheCertificatesCoverTheDaemonsURLs(t *testing.T) {
	t.Parallel()
	for release, prefix := range map[string]string{"speechfeed": "speechfeed-", "other": "other-speechfeed-"} {
		objects := render(t, release)
		etcd, nats := pairIn(t, named(t, objects, "Secret", prefix+"etcd")), pairIn(t, named(t, objects, "Secret", prefix+"nats-tls"))
		for daemon, kind := range map[string]string{"coordinator": "Deployment", "worker": "Deployment", "consumer": "DaemonSet"} {
			c := named(t, objects, kind, prefix+daemon).pod().Spec.Containers[0]
			requireNamed(t, etcd, c.variable("SPEECHFEED_ETCD"))
			requireNamed(t, nats, c.variable("SPEECHFEED_NATS"))
		}
	}
}

func pairIn(t *testing.T, secret object) tls.Certificate {
	decoded := func(key string) []byte {
		value, err := base64.StdEncoding.DecodeString(secret.Data[key])
		must(t, err)
		return value
	}
	pair, err := tls.X509KeyPair(decoded("tls.crt"), decoded("tls.key"))
	must(t, err)
	return pair
}

// requireNamed demands that a certificate is valid for the host of each URL in a list with commas.
func requireNamed(t *testing.T, pair tls.Certificate, urls string) {
	t.Helper()
	for endpoint := range strings.SplitSeq(urls, ",") {
		u, err := url.Parse(endpoint)
		must(t, err)
		must(t, pair.Leaf.VerifyHostname(u.Hostname()))
	}
}

func TestExternalServersAreNotRendered(t *testing.T) {
	t.Parallel()
	// The default release shows that the servers' objects can be told by these labels.
	bundled, external := render(t, "guest"), render(t, "guest", "--values=testdata/external.yaml")
	for _, server := range []string{"etcd", "nats"} {
		belongs := func(o object) bool { return o.Metadata.Labels.component() == server }
		if !slices.ContainsFunc(bundled, belongs) {
			t.Errorf("the default release has nothing of the component %s", server)
		}
		for _, o := range external {
			if belongs(o) {
				t.Errorf("the release with external servers has the %s %s", o.Kind, o.Metadata.Name)
			}
		}
	}
}
