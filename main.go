package speechfeed

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/speechfeed/speechfeed/internal/cli"
	"github.com/speechfeed/speechfeed/internal/daemon"
	"github.com/speechfeed/speechfeed/internal/daemon/consumerd"
	"github.com/speechfeed/speechfeed/internal/daemon/coordinatord"
	"github.com/speechfeed/speechfeed/internal/daemon/workerd"
)

// Main is the main function of a program that has added stages with featurize.Register. It does not return.
//
// The program is the daemon that its file's name ends with, which is worker, coordinator or consumer, and
// else the command speechfeed. All four check a job's stages, so all must come from the same source.
func Main() {
	for _, role := range []daemon.Role{workerd.Role, coordinatord.Role, consumerd.Role} {
		if strings.HasSuffix(filepath.Base(os.Args[0]), role.Name) {
			role.Main()
		}
	}
	os.Exit(cli.Run(context.Background(), os.Args[1:], os.Stdout, os.Stderr))
}
