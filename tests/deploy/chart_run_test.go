package deploy

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/internal/storage/storagetest"
	"github.com/speechfeed/speechfeed/tests/e2e/cluster"
)

const (
	// These are as the manual has them.
	siteImage  = "registry.example.org/speechfeed:0.1.0"
	nodeSocket = "/run/speechfeed/consumer.sock"
	release    = "speechfeed --namespace speechfeed"
	// ownPods selects the pods of the release, and must be followed by a component.
	ownPods = " --namespace speechfeed --selector app.kubernetes.io/instance=speechfeed,app.kubernetes.io/component="
)

func TestTheChartOnAKubelet(t *testing.T) {
	e := startCluster(t, startEngine(t))
	t.Cleanup(func() {
		if t.Failed() {
			state, _ := e.try(t, `kubectl get pods --all-namespaces --output wide; kubectl get events --all-namespaces --field-selector type=Warning
				tail --lines 20 /var/log/pods/*/*/*.log`)
			t.Log(state)
		}
	})
	runInTurn(t, e, []step{
		{"the manual's commands", testInstall},
		{"closed servers and socket", testAccess},
		{"the trainer Job", testTrainerJob},
		{"faults and an upgrade under a training", testFaultsAndUpgrade},
		{"uninstall", testUninstall},
		{"every option", testEveryOption},
		{"external servers", testExternalServers},
	})
}

func addEtcdVolumes(t *testing.T, e *engine, namespace, name string) {
	for i := range 3 {
		addVolume(t, e, fmt.Sprintf("%s-%s-%d", namespace, name, i), namespace, fmt.Sprintf("data-%s-etcd-%d", name, i))
	}
}

func testInstall(t *testing.T, e *engine) {
	values := write(t, e.folder, "my-values.yaml", strings.Join(fromManual(t, "image: "+siteImage), "\n"))
	commands := fromManual(t, "helm install")
	build, _, _ := strings.Cut(commands[0], " && docker push")
	e.shell(t, build)
	loadImages(t, e, siteImage)
	e.shell(t, "kubectl label node node nvidia.com/gpu.present=true")
	e.shell(t, commands[1]+"\n"+commands[2])
	addEtcdVolumes(t, e, "speechfeed", "speechfeed")
	addClaim(t, e, "speechfeed", "corpora")
	e.shell(t, strings.Replace(commands[3], "my-values.yaml", values, 1))
	e.expect(t, commands[4], equalEpoch)
	if restarts := e.shell(t, "kubectl get pods --namespace speechfeed --output 'jsonpath={..restartCount}'"); strings.Trim(restarts, "0 ") != "" {
		t.Errorf("containers have been restarted during the install: %s", restarts)
	}
}

func podAddress(t *testing.T, e *engine, component string) string {
	return e.shell(t, "kubectl get pods --output 'jsonpath={.items[0].status.podIP}'"+ownPods+component)
}

func testAccess(t *testing.T, e *engine) {
	pairOf := func(secret string) tls.Certificate {
		decoded := func(key string) []byte {
			value, err := base64.StdEncoding.DecodeString(e.shell(t, "kubectl get secret --namespace speechfeed "+secret+" --output 'jsonpath={.data.tls\\."+key+"}'"))
			must(t, err)
			return value
		}
		pair, err := tls.X509KeyPair(decoded("crt"), decoded("key"))
		must(t, err)
		return pair
	}
	etcd, nats := podAddress(t, e, "etcd"), podAddress(t, e, "nats")+":4222"
	requireCertificateForEtcd(t, etcd, pairOf("speechfeed-etcd"))
	requireCertificateForNATS(t, nats)
	jobtest.RequireError(t, tryNATS(nats, pairOf("speechfeed-nats-tls")), "Authorization Violation")
	if access := e.shell(t, "stat --format '%a %u:%g' /run/speechfeed "+nodeSocket); access != "775 0:65532\n660 65532:7707" {
		t.Errorf("the socket's folder and the socket have the modes and owners %q", access)
	}
}

// awaitTrainers waits for the end of the trainer Job, removes it, and returns its first pod's log.
func awaitTrainers(t *testing.T, e *engine) string {
	t.Helper()
	var end string
	await(t, "the trainer Job", func() bool {
		end = e.shell(t, "kubectl get job trainer --namespace speechfeed --output 'jsonpath={.status.conditions[*].type}'")
		return strings.Contains(end, "Complete") || strings.Contains(end, "Failed")
	})
	if strings.Contains(end, "Failed") {
		t.Fatal("the trainer Job has failed")
	}
	log := e.shell(t, trainerLog)
	e.shell(t, "kubectl delete --namespace speechfeed --filename deploy/helm/trainer-job.yaml --cascade=foreground")
	return log
}

const trainerLog = "kubectl logs --namespace speechfeed --tail=-1 --selector batch.kubernetes.io/job-completion-index=0"

func testTrainerJob(t *testing.T, e *engine) {
	loadImages(t, e, buildTrainer(t, e))
	e.shell(t, "kubectl apply --namespace speechfeed -f deploy/helm/trainer-job.yaml")
	var first, last float64
	log := awaitTrainers(t, e)
	_, firstLine, _ := strings.Cut(log, "epoch 0: loss ")
	_, lastLine, _ := strings.Cut(log, "epoch 9: loss ")
	if _, err := fmt.Sscan(strings.SplitN(firstLine, "\n", 2)[0]+" "+lastLine, &first, &last); err != nil || last >= first {
		t.Errorf("the model has not learnt (%v):\n%s", err, log)
	}
}

// testFaultsAndUpgrade runs two trainings: the trainer Job, and ranks of the test's own that compare each batch with the dump's.
// The second reads compressed archives, whose copies only the leading coordinator has.
func testFaultsAndUpgrade(t *testing.T, e *engine) {
	job := writeArchives(t, "/mnt/corpora")
	dump := cluster.NewDump(t, job, 2, 3)
	e.shell(t, "cp /mnt/corpora/* "+e.folder+"/volumes/speechfeed-corpora")
	// The dump has read the archives where the node has them, and the pool reads them under /data.
	e.shell(t, "sed -i 's|^root: .*|root: /data|' "+job)
	ranks := cluster.Run(t, []string{nodeSocket, nodeSocket}, dump)
	e.shell(t, `sed 's|- /example/train.py|&\n            - --epochs=1000000|' deploy/helm/trainer-job.yaml | kubectl apply --namespace speechfeed -f -`)
	requireProgress := func(when string) {
		t.Helper()
		requireSteps(t, ranks, when)
		epochs := func() int {
			log, _ := e.try(t, trainerLog) // It has none until the container has started.
			return strings.Count(log, ": loss ")
		}
		before := epochs()
		await(t, "the trainer Job's epochs "+when, func() bool {
			if failed := e.shell(t, "kubectl get job trainer --namespace speechfeed --output 'jsonpath={.status.failed}'"); failed != "" {
				t.Fatalf("the trainer Job has failed %s", when)
			}
			// An epoch has at least two steps, so these are more than were held ahead.
			return epochs() > before+24
		})
		t.Logf("%s, the longest stall was %v", when, ranks.LongestStall())
	}
	requireProgress("at the start")

	for _, component := range []string{"worker", "coordinator", "consumer", "nats"} {
		// Unlike a deletion, this gives the processes no time to drain.
		e.shell(t, `for container in $(kubectl get pods --output 'jsonpath={..containerStatuses[*].containerID}'`+ownPods+component+`); do
			ctr --namespace k8s.io tasks kill --signal KILL ${container#*//}; done`)
		requireProgress("after the death of each " + component)
	}
	for _, component := range []string{"worker", "coordinator", "consumer", "nats", "etcd"} {
		e.shell(t, "kubectl delete pods"+ownPods+component)
		requireProgress("after the deletion of each " + component)
	}

	next := strings.Replace(siteImage, "0.1.0", "next", 1)
	e.shell(t, "docker tag "+siteImage+" "+next)
	loadImages(t, e, next)
	before := e.shell(t, "kubectl get pods --namespace speechfeed --output 'jsonpath={.items[*].metadata.uid}' --selector 'app.kubernetes.io/component in (coordinator,worker,consumer,nats,etcd)'")
	// A new annotation makes the servers restart too.
	e.shell(t, "helm upgrade "+release+" deploy/helm/speechfeed --reuse-values --wait --timeout 10m --set image="+next+",etcd.podAnnotations.turn=second,nats.podAnnotations.turn=second")
	e.shell(t, "kubectl rollout status --namespace speechfeed statefulset/speechfeed-etcd")
	e.awaitOutput(t, "kubectl get pods --namespace speechfeed --output 'jsonpath={.items[*].metadata.uid}' | { grep -c -E "+quoted(strings.ReplaceAll(before, " ", "|"))+" || true; }", "0")
	requireProgress("after the upgrade")
	e.shell(t, "kubectl delete --namespace speechfeed --filename deploy/helm/trainer-job.yaml --cascade=foreground")
	e.expect(t, "helm test "+release+" --logs", equalEpoch)
}

func testUninstall(t *testing.T, e *engine) {
	e.shell(t, "helm uninstall "+release+" --wait")
	// Helm leaves the pod of its test, and the data's claim is the site's own.
	e.awaitOutput(t, "kubectl get pods,persistentvolumeclaims --namespace speechfeed --output name", "pod/speechfeed-test\npersistentvolumeclaim/corpora")
}

// serveToPods returns the URL at which pods reach a handler.
func serveToPods(t *testing.T, handler http.Handler) string {
	listener, err := net.Listen("tcp", nodeAddress+":0")
	must(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

func testEveryOption(t *testing.T, e *engine) {
	e.shell(t, "kubectl create namespace speech && kubectl create priorityclass important --value 1000 && kubectl label node node gpu=yes")
	e.shell(t, "docker tag "+siteImage+" "+defaultImage)
	loadImages(t, e, defaultImage)
	addEtcdVolumes(t, e, "speech", "all-speechfeed")
	corpora, catalogs := addClaim(t, e, "speech", "corpora"), addClaim(t, e, "speech", "catalogs")

	// The job and the Parquet file are on the claim, which only a group may read, and the .tar.gz is in S3.
	s3, data := storagetest.StartS3(t), filepath.Join(corpora, "read")
	job := writeArchives(t, data)
	text, err := os.ReadFile(job)
	must(t, err)
	write(t, data, "job.yaml", strings.NewReplacer(data, "/data/read speech", "shard.tar.gz", s3.Upload(data, "speech")+"/shard.tar.gz").Replace(string(text)))
	endpoint := serveToPods(t, storagetest.ProxyTo(strings.TrimPrefix(s3.Endpoint, "http://")))
	e.shell(t, fmt.Sprintf(`mkdir %[1]s/calls && chgrp -R 2000 %[1]s && chmod -R o= %[1]s && chown 1234567 %[2]s
		install -d -o 1234567 /run/speechfeed-b
		create() { kubectl create secret generic --namespace speech "$@"; }
		create s3 --from-literal AWS_ACCESS_KEY_ID=%s --from-literal AWS_SECRET_ACCESS_KEY=%s --from-literal AWS_ENDPOINT_URL=%s
		create nats-login --from-literal username=7 --from-literal 'password=12k $x #"y'
		helm template all deploy/helm/speechfeed --namespace speech --show-only templates/secrets.yaml |
			sed 's/name: all-speechfeed-/name: /' | kubectl apply --filename -`,
		corpora, catalogs, storagetest.AccessKey, storagetest.SecretKey, endpoint))

	e.shell(t, "helm install all deploy/helm/speechfeed --namespace speech --values tests/deploy/testdata/everything.yaml --wait")
	e.expect(t, "helm test all --namespace speech --logs", equalEpoch)
	e.expect(t, "ls "+catalogs, "unpacked")
	e.expect(t, "kubectl exec --namespace speech deployment/all-speechfeed-worker -- speechfeed cache --cache /var/cache/speechfeed 2>&1", "table.parquet")
	_, err = e.with("SPEECHFEED_SOCKET=/run/speechfeed-b/consumer.sock").try(t, cluster.Program("check-epoch")+" "+writeArchives(t, "/mnt/outside"))
	jobtest.RequireError(t, err, "--allow")

	e.shell(t, "helm uninstall all --namespace speech --wait")
}

func testExternalServers(t *testing.T, e *engine) {
	addEtcdVolumes(t, e, "speech", "speechfeed")
	e.shell(t, "helm install speechfeed deploy/helm/speechfeed --namespace speech --wait")
	e.shell(t, "helm install guest deploy/helm/speechfeed --namespace speech --values tests/deploy/testdata/external.yaml --wait "+
		"--set pool=guest,consumer.socket.hostPath=/run/speechfeed-guest")
	if servers := e.shell(t, "kubectl get pods --namespace speech --output name --selector 'app.kubernetes.io/instance=guest,app.kubernetes.io/component in (etcd,nats)'"); servers != "" {
		t.Errorf("the guest has servers of its own: %s", servers)
	}
	e.expect(t, "helm test guest --namespace speech --logs", equalEpoch)
	e.expect(t, "helm test speechfeed --namespace speech --logs", equalEpoch)
}
