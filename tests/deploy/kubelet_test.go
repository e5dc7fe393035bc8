package deploy

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// nodeAddress is that of the pods' bridge, and of the cluster's DNS server.
const nodeAddress = "10.244.0.1"

// startCluster makes a cluster with one node, whose containerd is the engine's. It returns the engine with the way to it.
func startCluster(t *testing.T, e *engine) *engine {
	server := startAPIServer(t, "--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
		"--kubelet-preferred-address-types=InternalIP")
	e = e.with("KUBECONFIG=" + server.kubeconfig)
	// Pods reach a Service by way of the default route, which leads nowhere else.
	e.shell(t, fmt.Sprintf(`ip link add pods address 02:00:00:00:00:01 type bridge && ip address add %s/24 dev pods && ip link set pods up
		ip route add default dev pods
		cp tests/deploy/testdata/cluster/pods.conflist %s/cni
		kubectl apply --filename tests/deploy/testdata/cluster/small-requests.yaml`, nodeAddress, e.folder))

	login := "--kubeconfig=" + server.kubeconfig
	e.spawn(t, find(t, "kube-controller-manager"), login, "--leader-elect=false", "--secure-port=0", "--flex-volume-plugin-dir=/run/volume-plugins",
		"--service-account-private-key-file", server.accountKey, "--root-ca-file", server.certificate)
	e.spawn(t, find(t, "kube-scheduler"), login, "--leader-elect=false", "--secure-port=0")
	e.spawn(t, find(t, "kubelet"), login, "--config=testdata/cluster/kubelet.yaml", "--node-ip", nodeAddress,
		"--root-dir", filepath.Join(e.folder, "kubelet"), "--cert-dir", t.TempDir())
	// The size of the table of connections belongs to the whole machine.
	e.spawn(t, find(t, "kube-proxy"), login, "--conntrack-max-per-core=0", "--cluster-cidr=10.244.0.0/24")
	e.spawn(t, filepath.Join(e.tools, "conda/bin/coredns"), "-conf", write(t, t.TempDir(), "Corefile",
		fmt.Sprintf("cluster.local {\nbind %s\nerrors\nkubernetes cluster.local {\nkubeconfig %s test\n}\n}\n", nodeAddress, server.kubeconfig)))

	e.awaitOutput(t, `kubectl get node node --output 'jsonpath={.status.conditions[?(@.type=="Ready")].status}'`, "True")
	loadImages(t, e, "pause:stand-in", "busybox:1.37.0", "nats", "gcr.io/etcd-development/etcd")
	return e
}

// loadImages gives the node some of the engine's images, as a registry would.
func loadImages(t *testing.T, e *engine, images ...string) {
	e.shell(t, "docker save "+strings.Join(images, " ")+" | ctr --namespace k8s.io images import -")
}

// addVolume gives the cluster a disk for one claim, and returns its folder.
func addVolume(t *testing.T, e *engine, name, namespace, claim string) string {
	folder := filepath.Join(e.folder, "volumes", name)
	must(t, os.MkdirAll(folder, 0o755))
	e.shell(t, fmt.Sprintf(`kubectl apply --filename - <<END
apiVersion: v1
kind: PersistentVolume
metadata: {name: %s}
spec:
  capacity: {storage: 4Gi}
  accessModes: [ReadWriteOnce, ReadWriteMany]
  claimRef: {namespace: %s, name: %s}
  local: {path: %q}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: Exists}]}]}}
END`, name, namespace, claim, folder))
	return folder
}

// addClaim is addVolume for a claim that no chart makes.
func addClaim(t *testing.T, e *engine, namespace, claim string) string {
	e.shell(t, fmt.Sprintf(`kubectl apply --filename - <<END
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {namespace: %s, name: %s}
spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}
END`, namespace, claim))
	return addVolume(t, e, namespace+"-"+claim, namespace, claim)
}
