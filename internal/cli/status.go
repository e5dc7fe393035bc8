package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/speechfeed/speechfeed/internal/consumer/socket"
	"github.com/speechfeed/speechfeed/internal/control/status"
)

// longestTempDir is the Python loader's: past it, a socket's path would not fit.
const longestTempDir = 50

// signsOfAnEnd are the errors from a server that has ended, before or while it was watched.
var signsOfAnEnd = []error{fs.ErrNotExist, syscall.ECONNREFUSED, syscall.ECONNRESET, syscall.EPIPE, io.EOF}

func statusCommand() *cobra.Command {
	var path string
	var asJSON bool
	var window time.Duration
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show a pool's feeds, workers and rates, and why a trainer waits",
		Long: "Status watches the pool behind a socket for a moment. Without a socket, it shows each server\n" +
			"that your loaders have started on this host.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			reports, err := gatherStatus(cmd.Context(), path, window)
			for i, report := range reports {
				err = errors.Join(err, printStatus(cmd.OutOrStdout(), report, asJSON, i > 0))
			}
			return err
		},
	}
	cmd.Flags().StringVar(&path, "socket", os.Getenv("SPEECHFEED_SOCKET"), "the `PATH` of a consumer's or a server's socket")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one line of JSON for each pool")
	cmd.Flags().DurationVar(&window, "window", 2*time.Second, "how long to watch; let it cover a few steps")
	return cmd
}

func printStatus(out io.Writer, report status.Report, asJSON, follows bool) error {
	if asJSON {
		return json.NewEncoder(out).Encode(report)
	}
	if follows {
		fmt.Fprintln(out)
	}
	return report.Print(out)
}

func gatherStatus(ctx context.Context, path string, window time.Duration) (reports []status.Report, failure error) {
	paths, folder := []string{path}, loadersFolder()
	if path == "" {
		paths = ownSockets(folder)
	}
	found, errs := make([]status.Report, len(paths)), make([]error, len(paths))
	var asking sync.WaitGroup
	for i := range paths {
		asking.Go(func() { found[i], errs[i] = socket.Status(ctx, paths[i], window) })
	}
	asking.Wait()
	for i, err := range errs {
		ended := slices.ContainsFunc(signsOfAnEnd, func(sign error) bool { return errors.Is(err, sign) })
		if err == nil {
			reports = append(reports, found[i])
		} else if path != "" || !ended {
			failure = errors.Join(failure, err)
		}
	}
	if len(reports) == 0 && failure == nil {
		failure = fmt.Errorf("no loader of yours runs a server in %s: pass --socket PATH, or set TMPDIR as the training does", folder)
	}
	return reports, failure
}

// loadersFolder is where the Python loader keeps a folder for each server that it starts.
func loadersFolder() string {
	temp := filepath.Clean(os.TempDir())
	if len(temp) > longestTempDir {
		temp = "/tmp"
	}
	return filepath.Join(temp, fmt.Sprintf("speechfeed-%d", os.Getuid()))
}

// ownSockets finds none in a folder that another user has made.
func ownSockets(folder string) (paths []string) {
	if info, err := os.Lstat(folder); err != nil || int(info.Sys().(*syscall.Stat_t).Uid) != os.Getuid() {
		return nil
	}
	servers, _ := fs.Glob(os.DirFS(folder), "*/socket") // The pattern is valid.
	for _, server := range servers {
		paths = append(paths, filepath.Join(folder, server))
	}
	return paths
}
