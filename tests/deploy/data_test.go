package deploy

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/speechfeed/speechfeed/internal/job/jobtest"
)

// writeArchives fills a new folder with a .tar.gz, a Parquet file and job.yaml, which is the example's job on both. It returns the job's path.
func writeArchives(t *testing.T, folder string) string {
	must(t, os.MkdirAll(folder, 0o755))
	tool{t, jobtest.Interpreter(t), nil}.run("testdata/make_archives.py", root+"/examples", folder)
	data := fmt.Sprintf("root: %s\ndata: [shard.tar.gz, table.parquet]", folder)
	path := filepath.Join(folder, "job.yaml")
	must(t, os.WriteFile(path, []byte(strings.Replace(read(t, "examples/job.yaml"), "data: corpus/data.list", data, 1)), 0o644))
	return path
}
