package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/tests/e2e/cluster"
)

func TestAFeedKeepsToItsOutputVersion(t *testing.T) {
	t.Parallel()
	folder, job := corpus(t)
	c := cluster.New(t, folder.Path)
	coordinator := c.Coordinator()
	c.Consumer()
	need(c.Client().Put(t.Context(), "/speechfeed/v2/default/workers/newer", `{"cores": 64, "abilities": {"output version": "99"}}`))(t)
	jobtest.RequireError(t, awaitStall(t, c, job, fmt.Sprintf("needs output version %d", order.OutputVersion)), "worker newer has 99")
	c.Worker()
	cluster.Train(t, c.Socket, cluster.NewDump(t, job, 3, 1)).Finish()
	if strings.Contains(coordinator.Output(), "worker=newer") {
		t.Error("the newer worker was given steps")
	}
}

func TestWorkersWithDifferentFFmpegsAreNamedAndStillServe(t *testing.T) {
	t.Parallel()
	folder, job := corpus(t)
	c := cluster.New(t, folder.Path)
	for _, version := range []string{"6.0", "7.1"} {
		c.Daemon("worker", []string{"PATH=" + need(filepath.Abs("testdata"))(t), "PRETENDED_VERSION=" + version}).Await("joined")
	}
	c.Coordinator().Await("versions of ffmpeg differ (6.0 on ")
	c.Consumer()
	cluster.Train(t, c.Socket, cluster.NewDump(t, job, 3, 1)).Finish()
	awaitStatus(t, c.Socket, ", 7.1 on ")
}
