package dataset

import (
	"context"

	"github.com/hashicorp/go-hclog"

	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/job"
)

// OpenCatalog opens a job on a catalog that a benchmark has written, whose files need not exist.
func OpenCatalog(path string, j *job.Job) (*Dataset, error) {
	return open(context.Background(), j, Options{Log: hclog.NewNullLogger()}, func([]job.Data, job.Channel) (*catalog.Catalog, error) { return catalog.Open(path) })
}
