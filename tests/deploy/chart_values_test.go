package deploy

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/tests/e2e/cluster"
)

func TestBadValuesAreRefused(t *testing.T) {
	t.Parallel()
	const nfs = ",data.volumes[0].volume.nfs.path=/x"
	helm := newTool(t, "helm")
	helm.run("lint", "--strict", chart, "--set=data.volumes[0].mountPath=/data"+nfs)
	for values, want := range map[string]string{
		"workers.replicas=3":                           "workers",
		"worker.replica=3":                             "replica",
		"worker.replicas=many":                         "/worker/replicas",
		"worker.autoscaling.minReplicas=20":            "above maxReplicas",
		"worker.autoscaling.targetCPUPercent=150":      "targetCPUPercent",
		"worker.resources.requests.cpu=null":           "cpu",
		"worker.resources.limits.memory=4GB":           "memory",
		"worker.maxUnavailable=0":                      "maxUnavailable",
		"coordinator.replicas=0":                       "/coordinator/replicas",
		"coordinator.cache.shared=true":                "all nodes can mount",
		"logLevel=loud":                                "logLevel",
		"podSecurityContext.runAsUser=0":               "runAsUser",
		"data.example=false":                           "no data to read",
		"data.volumes[0].mountPath=/data":              "volume",
		"data.volumes[0].mountPath=/" + nfs:            "mountPath",
		"data.volumes[0].mountPath=/etc" + nfs:         "mountPath",
		"data.volumes[0].mountPath=/data/../etc" + nfs: "mountPath",
		`data.volumes[0].mountPath=/data\,/etc` + nfs:  "mountPath",
		"data.urls={/etc}":                             "/data/urls",
		"consumer.socket.hostPath=/run":                "hostPath",
		"etcd.external={etcd:2379}":                    "/etcd/external",
		"etcd.authSecret=login":                        "/etcd/authSecret",
		"nats.external={nats://me:secret@nats:4222}":   "/nats/external",
		"nats.auth=token,nats.authSecret=login":        "/nats/auth",
		"nats.auth=creds,nats.external={nats://n}":     "/nats/authSecret",
	} {
		if _, stderr, err := helm.try("", "template", "speechfeed", chart, "--set="+values); err == nil || !strings.Contains(stderr, want) {
			t.Errorf("%s got %q, want a refusal that names %q", values, stderr, want)
		}
	}
	_, _, err := helm.try("", "template", strings.Repeat("a", 37), chart)
	jobtest.RequireError(t, err, "at most 36")
}

// A daemon would not notice a misspelt variable, and no test logs in these ways.
func TestCredentialsReachSettingsThatExist(t *testing.T) {
	t.Parallel()
	help := cluster.Spawn(t, "worker", "--help")
	help.Wait()
	for auth, flag := range map[string]string{"token": "--nats-token", "creds": "--nats-creds"} {
		objects := render(t, "speechfeed", "--values=testdata/external.yaml", "--set=etcd.authSecret=login,nats.auth="+auth)
		var flags []string
		for _, variable := range named(t, objects, "Deployment", "speechfeed-worker").pod().Spec.Containers[0].Env {
			if name, ok := strings.CutPrefix(variable.Name, "SPEECHFEED_"); ok {
				flags = append(flags, "--"+strings.ToLower(strings.ReplaceAll(name, "_", "-")))
			}
		}
		for _, want := range append([]string{flag, "--etcd-user", "--etcd-password"}, flags...) {
			if !slices.Contains(flags, want) || !strings.Contains(help.Output(), want+" ") {
				t.Errorf("with nats.auth=%s the chart does not set %s, or a worker does not know it", auth, want)
			}
		}
	}
}

func TestPodsAreConfined(t *testing.T) {
	t.Parallel()
	objects := slices.Concat(render(t, "speechfeed"), render(t, "all", "--values=testdata/everything.yaml"),
		parse(t, read(t, "deploy/helm/trainer-job.yaml")))
	for _, o := range objects {
		p := o.pod()
		if p == nil {
			continue
		}
		if token := p.Spec.AutomountServiceAccountToken; token == nil || *token || !p.Spec.SecurityContext.RunAsNonRoot {
			t.Errorf("%s gets a token or may run as root", o.Metadata.Name)
		}
		for _, c := range slices.Concat(p.Spec.InitContainers, p.Spec.Containers) {
			s := c.SecurityContext
			if !s.ReadOnlyRootFilesystem || !slices.Equal(s.Capabilities.Drop, []string{"ALL"}) || s.Capabilities.Add != nil ||
				(s.RunAsUser != nil && c.Name != "socket-folder") || c.Resources.Limits["memory"] == nil {
				t.Errorf("%s of %s is not confined: %+v, %v", c.Name, o.Metadata.Name, s, c.Resources)
			}
			for _, mount := range c.VolumeMounts {
				if strings.HasPrefix(mount.MountPath, "/data/") && !mount.ReadOnly {
					t.Errorf("%s can write to %s", o.Metadata.Name, mount.MountPath)
				}
			}
		}
	}
}

func TestNetworkPoliciesAdmitOnlyThePool(t *testing.T) {
	t.Parallel()
	common := []string{
		"consumer > etcd:client", "consumer > nats:nats", "coordinator > etcd:client", "coordinator > nats:nats",
		"etcd > etcd:peer", "worker > etcd:client", "worker > nats:nats",
	}
	for direct, want := range map[string][]string{"false": common, "true": append(slices.Clone(common), "worker > consumer:nats")} {
		objects := render(t, "speechfeed", "--set=consumer.direct="+direct)
		pool, neighbour := withPods(objects), withPods(render(t, "neighbour"))
		var got []string
		for _, to := range pool {
			for _, port := range to.pod().Spec.Containers[0].Ports {
				for _, from := range slices.Concat(pool, neighbour) {
					if admits(objects, from.pod().Metadata.Labels, to.pod().Metadata.Labels, port.Name) {
						got = append(got, fmt.Sprintf("%s > %s:%s", strings.TrimPrefix(from.Metadata.Name, "speechfeed-"), to.Metadata.Labels.component(), port.Name))
					}
				}
			}
		}
		slices.Sort(got)
		slices.Sort(want)
		if !slices.Equal(slices.Compact(got), want) {
			t.Errorf("with direct=%s the policies admit %q, want %q", direct, slices.Compact(got), want)
		}
	}
}

func withPods(objects []object) []object {
	return slices.DeleteFunc(slices.Clone(objects), func(o object) bool { return o.pod() == nil })
}

// admits follows the rules of NetworkPolicy within one namespace: whatever is left out allows all.
func admits(objects []object, from, to labels, port string) bool {
	isolated := false
	for _, policy := range objects {
		if policy.Kind != "NetworkPolicy" || !policy.Spec.PodSelector.MatchLabels.selects(to) {
			continue
		}
		isolated = true
		for _, rule := range policy.Spec.Ingress {
			peerFits := len(rule.From) == 0
			for _, peer := range rule.From {
				peerFits = peerFits || peer.PodSelector == nil || peer.PodSelector.MatchLabels.selects(from)
			}
			if peerFits && (len(rule.Ports) == 0 || slices.Contains(rule.Ports, struct{ Port string }{port})) {
				return true
			}
		}
	}
	return !isolated
}
