package deploy

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/tests/e2e/cluster"
)

// An apiServer is the files by which other programs use a kube-apiserver.
type apiServer struct{ kubeconfig, certificate, accountKey string }

func startAPIServer(t *testing.T, flags ...string) apiServer {
	program, folder, token := find(t, "kube-apiserver"), t.TempDir(), rand.Text()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	keyFile := write(t, folder, "accounts.key", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	address := cluster.FreeAddress(t)
	ip, port, _ := net.SplitHostPort(address)
	cluster.Spawn(t, program, append(flags, "--etcd-servers", cluster.New(t, "").EtcdURL, "--cert-dir", folder,
		"--bind-address", ip, "--advertise-address", ip, "--secure-port", port, "--endpoint-reconciler-type", "none",
		"--token-auth-file", write(t, folder, "tokens.csv", token+",admin,1,system:masters\n"),
		"--service-cluster-ip-range", "10.96.0.0/24", "--service-account-issuer", "https://"+address,
		"--service-account-key-file", keyFile, "--service-account-signing-key-file", keyFile)...)

	server := apiServer{certificate: filepath.Join(folder, "apiserver.crt"), accountKey: keyFile}
	server.kubeconfig = write(t, folder, "kubeconfig", fmt.Sprintf(`
current-context: test
contexts: [{name: test, context: {cluster: test, user: test, namespace: speech}}]
clusters: [{name: test, cluster: {server: "https://%s", certificate-authority: %q}}]
users: [{name: test, user: {token: %q}}]
`, address, server.certificate, token))
	kubectl := newTool(t, "kubectl", "KUBECONFIG="+server.kubeconfig)
	for deadline := time.Now().Add(cluster.Patience); ; time.Sleep(500 * time.Millisecond) {
		if _, _, err := kubectl.try("", "get", "--raw", "/readyz"); err == nil {
			return server
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func TestHelmInstallsAndUpgrades(t *testing.T) {
	t.Parallel()
	server := "KUBECONFIG=" + startAPIServer(t).kubeconfig
	helm, kubectl := newTool(t, "helm", server), newTool(t, "kubectl", server)
	kubectl.run("create", "namespace", "speech")
	kubectl.run("create", "serviceaccount", "default")
	kubectl.run("create", "priorityclass", "important", "--value=1000")
	apply := func(args ...string) (objects []object) {
		t.Helper()
		// The server only warns of an unknown field in some requests.
		if _, warnings, err := helm.try("", args...); err != nil || warnings != "" {
			t.Fatalf("helm %v: %v %s", args, err, warnings)
		}
		return parse(t, helm.run("get", "manifest", args[1])+helm.run("get", "hooks", args[1]))
	}
	generations := func() string {
		return kubectl.run("get", "deployments,statefulsets,daemonsets", "--output=jsonpath={.items[*].metadata.generation}")
	}

	installed := apply("install", "speechfeed", chart)
	admitPods(t, kubectl, installed)
	upgraded := apply("upgrade", "speechfeed", chart)
	for _, name := range []string{"speechfeed-etcd", "speechfeed-nats", "speechfeed-nats-tls"} {
		if !maps.Equal(named(t, installed, "Secret", name).Data, named(t, upgraded, "Secret", name).Data) {
			t.Errorf("an upgrade changed the Secret %s", name)
		}
	}
	if got := generations(); got != "1 1 1 1 1" {
		t.Errorf("after an upgrade that changes nothing the workloads have the generations %q", got)
	}

	admitPods(t, kubectl, apply("upgrade", "speechfeed", chart, "--values=testdata/everything.yaml"))
	if got := kubectl.run("get", "horizontalpodautoscalers", "--output=name"); got != "" {
		t.Errorf("the autoscaler is off, but %s remains", got)
	}
	apply("upgrade", "speechfeed", chart, "--reset-values", "--set=consumer.direct=true")

	longestName := strings.Repeat("a", 36)
	apply("install", longestName, chart, "--values=testdata/everything.yaml", "--set=etcd.storage.className=fast")
	admitPods(t, kubectl, apply("install", "guest", chart, "--values=testdata/external.yaml",
		"--set=etcd.authSecret=login,etcd.clientCert=false,nats.auth=creds,networkPolicy.enabled=false,serviceAccount.name=default"))
	apply("upgrade", "guest", chart, "--values=testdata/external.yaml", "--set=nats.auth=token")

	kubectl.run("apply", "--validate=strict", "--filename", filepath.Join(root, "deploy/helm/trainer-job.yaml"))

	_, _, err := helm.try("", "upgrade", "speechfeed", chart, "--set=worker.affinity.nodeAfinity.x=1")
	jobtest.RequireError(t, err, "nodeAfinity")
}

// admitPods submits each pod, as no controller does here. Under the restricted
// Pod Security Standard only those with the host's socket may draw a warning.
func admitPods(t *testing.T, kubectl tool, objects []object) {
	t.Helper()
	kubectl.run("label", "--overwrite", "namespace", "speech", "pod-security.kubernetes.io/warn=restricted")
	defer kubectl.run("label", "namespace", "speech", "pod-security.kubernetes.io/warn-")
	for _, o := range objects {
		if o.pod() == nil {
			continue
		}
		spec := o.whole["spec"].(map[string]any)
		if template, ok := spec["template"].(map[string]any); ok {
			spec = maps.Clone(template["spec"].(map[string]any))
		}
		for _, claim := range o.Spec.VolumeClaimTemplates {
			spec["volumes"] = append(spec["volumes"].([]any), map[string]any{"name": claim.Metadata.Name, "emptyDir": struct{}{}})
		}
		pod := map[string]any{"apiVersion": "v1", "kind": "Pod", "metadata": map[string]any{"name": "pod"}, "spec": spec}
		_, warning, err := kubectl.try(toJSON(t, pod), "create", "--dry-run=server", "--validate=strict", "--filename=-")
		must(t, err)
		if hasSocket := slices.Contains([]string{"consumer", "test"}, o.Metadata.Labels.component()); hasSocket != (warning != "") {
			t.Errorf("%s drew the warning %q", o.Metadata.Name, warning)
		}
	}
}
