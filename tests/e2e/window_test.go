package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/internal/storage/storagetest"
	"github.com/speechfeed/speechfeed/tests/e2e/cluster"
)

func TestThreeWorkersReadEachShardAboutOnce(t *testing.T) {
	const recordings, segments = 160, 6
	folder := jobtest.NewFolder(t)
	var lines []string
	for i := range recordings {
		folder.WriteSpeech(fmt.Sprintf("r%d.wav", i), 8000, 8000+i)
		for k := range segments {
			lines = append(lines, fmt.Sprintf(`{"key": "r%d-%d", "wav": "r%[1]d.wav", "start": 0.%[2]d}`, i, k))
		}
	}
	folder.WriteLines("data.list", lines...)
	server := storagetest.ServeFolder(t, folder.Path)
	// A worker forgets a job's blocks with its last feed. So each rank's epoch has far more bytes than the
	// prefetch and the socket hold, and the first rank's feed cannot end before the last rank has opened its own.
	job := folder.WriteLines("job.yaml", "root: "+server.URL, "data: data.list", "stages: [{resample: {rate: 32000}}]", "batch: {size: 2, shard_window: 8}")
	dump := cluster.NewDump(t, job, 3, 1)

	// Only the workers ask for whole blocks.
	var blocks atomic.Int64
	server.Inject(func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
		if r.Header.Get("Range") == fmt.Sprintf("bytes=0-%d", storage.BlockBytes-1) {
			blocks.Add(1)
		}
		serve.ServeHTTP(w, r)
	})
	c := cluster.New(t, server.URL)
	// The disk cache's default is the cache folder, which a config file can name as well as a variable.
	cache := filepath.Join(t.TempDir(), "cache")
	config := folder.WriteLines("daemons.yaml", fmt.Sprintf("cache: %q", cache))
	for _, flag := range []string{"--disk-cache=" + t.TempDir(), "--config=" + config, "--config=" + config} {
		cluster.Spawn(t, "worker", "--etcd", c.EtcdURL, "--nats", c.NATSURL, "--connect-timeout", cluster.Patience.String(),
			"--allow", server.URL, flag).Await("joined")
	}
	c.Coordinator()
	c.Consumer()
	cluster.Train(t, c.Socket, dump).Finish()
	need(os.Stat(cache))(t)
	// A busy machine may move a lane or two.
	if got := blocks.Load(); got < recordings || got > recordings*3/2 {
		t.Errorf("%d reads of %d shards", got, recordings)
	}
	t.Logf("%d reads of %d shards", blocks.Load(), recordings)
}
