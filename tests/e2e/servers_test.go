package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/speechfeed/speechfeed/internal/consumer/socket"
	"github.com/speechfeed/speechfeed/internal/control/status"
	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/tests/e2e/cluster"
)

func TestAPoolOutlivesARestoreOfEtcd(t *testing.T) {
	t.Parallel()
	folder, job := corpus(t)
	dump, c := cluster.NewDump(t, job, 3, 1), cluster.New(t, folder.Path)
	old := startRoles(c, nil)[1]
	copied := filepath.Join(t.TempDir(), "copy")
	c.RestartEtcd(func(dir string) { need(0, os.CopyFS(copied, os.DirFS(dir)))(t) })

	// The copy knows all but this worker and this run, and its revision falls far behind.
	c.Worker()
	old.Kill()
	tr, etcd := cluster.Train(t, c.Socket, dump), c.Client()
	tr.Take(10)
	for range 100 {
		need(etcd.Put(t.Context(), "/another program", ""))(t)
	}
	c.RestartEtcd(func(dir string) { need(0, errors.Join(os.RemoveAll(dir), os.Rename(copied, dir)))(t) })
	restored := time.Now()
	tr.Finish()
	cluster.Train(t, c.Socket, cluster.NewDump(t, job, 2, 1)).Finish()
	t.Logf("the old run and a new one had ended %v after the restore", time.Since(restored).Round(time.Millisecond))
}

func TestAFullEtcdIsNamedAndThenWaitedOut(t *testing.T) {
	t.Parallel()
	folder, job := corpus(t)
	c, address := cluster.New(t, folder.Path), cluster.FreeAddress(t)
	c.RestartEtcd(func(string) {}, "--quota-backend-bytes", "1000000")
	consumer := startRoles(c, nil, "--http", address)[2]
	etcd := c.Client()
	await(t, "etcd to fill", func() bool {
		_, err := etcd.Put(t.Context(), "/another program", strings.Repeat("x", 200_000))
		return err != nil && strings.Contains(err.Error(), "space exceeded")
	})
	startTrainer(t, c.Socket, job, 50*time.Millisecond)
	consumer.Await("space quota")
	awaitAnswer(t, address, "/readyz", http.StatusServiceUnavailable, "space quota")
	awaitStatus(t, c.Socket, "wait for the pool: etcd has reached its space quota")

	revision := need(etcd.Delete(t.Context(), "/another program"))(t).Header.Revision
	need(etcd.Compact(t.Context(), revision, clientv3.WithCompactPhysical()))(t)
	need(etcd.Defragment(t.Context(), c.EtcdURL))(t)
	need(etcd.AlarmDisarm(t.Context(), &clientv3.AlarmMember{}))(t)
	awaitVerdicts(t, c.Socket, "", status.None, status.None)
	awaitAnswer(t, address, "/readyz", http.StatusOK, "ok")
}

func TestADaemonThatNATSDeniesASubjectSaysSo(t *testing.T) {
	t.Parallel()
	folder, job := corpus(t)
	c, address := cluster.New(t, folder.Path), cluster.FreeAddress(t)
	c.RestartNATS("--config", folder.WriteLines("nats.conf", "no_auth_user: free", `authorization: {users: [{user: free, password: x}, `+
		`{user: bound, password: x, permissions: {publish: {deny: "speechfeed.batch.>"}}}]}`))
	c.Coordinator()
	c.Consumer()
	worker := c.Daemon("worker", nil, "--nats-user", "bound", "--nats-password", "x", "--http", address)
	startTrainer(t, c.Socket, job, 0)
	worker.Await("NATS denies a subject")
	awaitAnswer(t, address, "/readyz", http.StatusServiceUnavailable, "speechfeed.batch.")
	awaitStatus(t, c.Socket, "NATS denies a subject")
}

func TestTwoPoolsShareTheirServersAndNothingElse(t *testing.T) {
	t.Parallel()
	folder, job := corpus(t)
	c, other := cluster.New(t, folder.Path), []string{"SPEECHFEED_POOL=other"}
	startRoles(c, other, "--socket", c.Socket+"2")
	c.Coordinator().Await("leading")
	c.Consumer()
	_ = awaitStall(t, c, job, "no worker is running")
	cluster.Train(t, c.Socket+"2", cluster.NewDump(t, job, 3, 1)).Finish()
	if shown := awaitStatus(t, c.Socket, "leads"); strings.Count(shown, "coordinator ") != 1 {
		t.Errorf("the status shows the other pool: %s", shown)
	}
	if p := c.Daemon("worker", nil, "--pool", "a.b"); p.Wait() != 1 || !strings.Contains(p.Output(), `pool is "a.b"`) {
		t.Errorf("a name with a dot gave %s", p.Output())
	}
}

func TestAJobPastThePlanningBudgetIsRefusedAndOthersGoOn(t *testing.T) {
	t.Parallel()
	folder, job := corpus(t)
	c := cluster.New(t, folder.Path)
	startRoles(c, []string{"SPEECHFEED_PLAN_MEMORY=5MB"})
	open := func(cycle string) (*socket.Client, error) {
		client := need(socket.Open(t.Context(), c.Socket, socket.Request{Job: job, Set: []string{"cycle=" + cycle}}))(t)
		t.Cleanup(func() { client.Close() })
		client.Timeout = cluster.Patience
		_, err := client.Next(t.Context())
		return client, err
	}
	_, err := open("10000")
	jobtest.RequireError(t, err, "4,800,000 utterances", "--plan-memory")
	first := need(open("100"))(t)
	_, err = open("101")
	jobtest.RequireError(t, err, "other jobs hold 2.9 MiB")
	need(first.Next(t.Context()))(t)
	first.Close()
	await(t, "the first job's part of the budget to be free", func() bool {
		_, err := open("101")
		return err == nil
	})
}

func TestAPausedFeedOfSmallBatchesHasAtMost32Made(t *testing.T) {
	t.Parallel()
	folder, job := corpus(t)
	c, address := cluster.New(t, folder.Path), cluster.FreeAddress(t)
	c.Coordinator()
	c.Consumer()
	c.Daemon("worker", nil, "--http", address)
	openIndexed(t, c, socket.Request{Job: job})
	made := 0
	for latest := -1; made < 26 || made != latest; time.Sleep(500 * time.Millisecond) {
		_, count, _ := strings.Cut(awaitAnswer(t, address, "/metrics", http.StatusOK, "\nspeechfeed_worker_batches_total "), "\nspeechfeed_worker_batches_total ")
		latest = made
		need(fmt.Sscan(count, &made))(t)
	}
	if made > 32 {
		t.Errorf("%d were made", made)
	}
}
