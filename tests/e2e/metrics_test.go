package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/speechfeed/speechfeed/tests/e2e/cluster"
)

func get(address, page string) (status int, body string, err error) {
	reply, err := http.Get("http://" + address + page)
	if err != nil {
		return 0, "", err
	}
	defer reply.Body.Close()
	content, err := io.ReadAll(reply.Body)
	return reply.StatusCode, string(content), err
}

// awaitAnswer polls until a daemon's page has the status and the phrase.
func awaitAnswer(t *testing.T, address, page string, status int, phrase string) string {
	t.Helper()
	for deadline := time.Now().Add(cluster.Patience); ; time.Sleep(20 * time.Millisecond) {
		got, body, err := get(address, page)
		if err == nil && got == status && strings.Contains(body, phrase) {
			return body
		}
		if time.Now().After(deadline) {
			t.Fatalf("%s never gave %d with %q; at last: %d, %q, %v", page, status, phrase, got, body, err)
		}
	}
}

func TestProbesFollowADaemonsLife(t *testing.T) {
	t.Parallel()
	folder, job := corpus(t)
	c := cluster.New(t, folder.Path)
	c.Consumer()
	c.NATS.Kill()
	standby, address := cluster.FreeAddress(t), cluster.FreeAddress(t)
	worker := c.Daemon("worker", nil, "--http", address)
	awaitAnswer(t, address, "/healthz", http.StatusOK, "ok")
	awaitAnswer(t, address, "/readyz", http.StatusServiceUnavailable, "starting")
	c.NATS.Start()
	c.Coordinator().Await("leading") // One that had sat through the outage might have stepped down.
	c.Daemon("coordinator", nil, "--http", standby)
	awaitAnswer(t, standby, "/readyz", http.StatusOK, "ok")
	awaitAnswer(t, standby, "/metrics", http.StatusOK, "speechfeed_coordinator_leading 0")
	awaitAnswer(t, address, "/readyz", http.StatusOK, "ok")

	cluster.Train(t, c.Socket, cluster.NewDump(t, job, 3, 2)).Take(1)
	c.Etcd.Kill()
	awaitAnswer(t, address, "/readyz", http.StatusServiceUnavailable, "etcd is unreachable")
	awaitAnswer(t, address, "/healthz", http.StatusOK, "ok")

	// Without etcd the worker cannot hand its lanes over, so it drains for all of its 3 s. A busy machine
	// may let no probe through in that time, but it cannot make the probes end early or answer otherwise.
	signalled := time.Now()
	worker.Signal(syscall.SIGTERM)
	worker.Await("draining")
	await(t, "the probes to end", func() bool {
		status, body, err := get(address, "/readyz")
		if err == nil && (status != http.StatusServiceUnavailable || !strings.Contains(body, "draining")) {
			t.Fatalf("a draining worker's /readyz gives %d with %q", status, body)
		}
		return err != nil
	})
	if lasted := time.Since(signalled); lasted < 3*time.Second {
		t.Errorf("the probes ended %v after the signal, before the worker had drained", lasted)
	}
	if worker.Wait() != 0 {
		t.Error("a worker that could not hand its lanes over has another exit status than 0")
	}
}

func TestTheDashboardAndTheManualUseTheExportedMetrics(t *testing.T) {
	t.Parallel()
	folder, job := corpus(t)
	c, addresses := cluster.New(t, folder.Path), map[string]string{}
	for _, role := range []string{"coordinator", "worker", "consumer"} {
		addresses[role] = cluster.FreeAddress(t)
		c.Daemon(role, nil, "--http", addresses[role])
	}
	awaitAnswer(t, addresses["consumer"], "/readyz", http.StatusOK, "ok")
	cluster.Train(t, c.Socket, cluster.NewDump(t, job, 3, 1)).Finish()
	pages := awaitAnswer(t, addresses["consumer"], "/metrics", http.StatusOK, "speechfeed_consumer_feeds 0") +
		awaitAnswer(t, addresses["coordinator"], "/metrics", http.StatusOK, "speechfeed_coordinator_workers 1") +
		awaitAnswer(t, addresses["worker"], "/metrics", http.StatusOK, "speechfeed_nats_connected 1")
	exported := map[string]float64{}
	for _, line := range regexp.MustCompile(`(?m)^(\w+)(?:\{.*\})? (\S+)$`).FindAllStringSubmatch(pages, -1) {
		exported[line[1]] = need(strconv.ParseFloat(line[2], 64))(t)
	}
	if got := exported["speechfeed_consumer_batches_total"]; got != 240 || exported["speechfeed_worker_batches_total"] < got {
		t.Errorf("of 240 batches, %v were handed over and %v made", got, exported["speechfeed_worker_batches_total"])
	}
	for _, name := range []string{"worker_compute_seconds", "worker_read_bytes", "consumer_audio_seconds", "consumer_wait_seconds", "coordinator_grants"} {
		if exported["speechfeed_"+name+"_total"] <= 0 {
			t.Errorf("%s did not rise", name)
		}
	}

	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	if err := json.Unmarshal(need(os.ReadFile("../../deploy/grafana/speechfeed.json"))(t), &dashboard); err != nil || len(dashboard.Panels) == 0 {
		t.Fatalf("the dashboard has no panels: %v", err)
	}
	selector := regexp.MustCompile(`\b(speechfeed|process|go)_\w+`)
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			names := selector.FindAllString(target.Expr, -1)
			if len(names) == 0 {
				t.Errorf("%q asks for no metric", panel.Title)
			}
			for _, name := range names {
				if _, ok := exported[name]; !ok {
					t.Errorf("%q asks for %s, which no daemon exports", panel.Title, name)
				}
			}
		}
	}
	manual := string(need(os.ReadFile("../../docs/monitoring.md"))(t))
	for name := range exported {
		if short, ours := strings.CutPrefix(name, "speechfeed_"); ours && !strings.Contains(manual, "`"+short+"`") {
			t.Errorf("docs/monitoring.md lacks %s", name)
		}
	}
}
