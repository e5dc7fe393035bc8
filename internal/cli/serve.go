package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/speechfeed/speechfeed/internal/consumer/socket"
	"github.com/speechfeed/speechfeed/internal/daemon/embedded"
	"github.com/speechfeed/speechfeed/internal/dsp"
)

func serveCommand() *cobra.Command {
	var path, interpreter string
	var shared bool
	var cache diskCache
	cmd := &cobra.Command{
		Use:   "serve --socket PATH",
		Short: "Serve trainers on a socket, with all roles in this process",
		Long: "Serve runs etcd, NATS, a coordinator, a worker and a consumer in one process that opens no TCP port,\n" +
			"and gives batches to the trainers that connect to the socket.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			log := hclog.New(&hclog.LoggerOptions{Name: "speechfeed", Output: cmd.ErrOrStderr()})
			store, err := cache.store(log)
			if err != nil {
				return err
			}
			return serve(cmd.Context(), path, shared, embedded.Options{Store: store, Python: interpreter, Log: log})
		},
	}
	cmd.Flags().StringVar(&path, "socket", os.Getenv("SPEECHFEED_SOCKET"), "the `PATH` of the socket to make")
	cache.register(cmd)
	registerInterpreter(cmd, &interpreter)
	cmd.Flags().BoolVar(&shared, "shared", false, "end when no loader holds a lock on the socket's folder")
	cmd.Flags().Lookup("shared").Hidden = true // It is for the Python loader.
	return cmd
}

func serve(ctx context.Context, path string, shared bool, options embedded.Options) error {
	log := options.Log
	if path == "" {
		return errors.New("no socket is named: pass --socket PATH")
	}
	// The system starts first, so that a socket that answers means a server that works.
	system, err := embedded.Start(ctx, options)
	if err != nil {
		return err
	}
	defer system.Close()
	listener, err := socket.Listen(path)
	if err != nil {
		return err
	}
	if shared {
		var release func()
		if ctx, release, err = whileShared(ctx, filepath.Dir(path), log); err != nil {
			listener.Close()
			return err
		}
		defer release()
	}
	log.Info("serving", "socket", path, "vector_path", dsp.VectorPath())
	return socket.Serve(ctx, listener, system.Consumer, log)
}

// whileShared returns a context that ends once no loader holds a shared lock on
// folder. From then until release, which clears the folder away, the lock is
// this process's, so that a new loader waits and then starts a server of its own.
func whileShared(parent context.Context, folder string, log hclog.Logger) (ctx context.Context, release func(), err error) {
	fd, err := unix.Open(folder, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, nil, fmt.Errorf("opening %s: %w", folder, err)
	}
	unused := errors.New("the last loader has left")
	ctx, cancel := context.WithCancelCause(parent)
	go func() {
		if err := unix.Flock(fd, unix.LOCK_EX); err != nil {
			log.Error("cannot tell whether loaders remain", "folder", folder, "error", err)
			cancel(err)
		}
		cancel(unused)
	}()
	return ctx, func() {
		// After a signal, loaders still use the folder to start the next server.
		if errors.Is(context.Cause(ctx), unused) {
			// If the temporary folder was cleaned, the path may be another server's by now.
			var ours, named unix.Stat_t
			if unix.Fstat(fd, &ours) == nil && unix.Stat(folder, &named) == nil && ours.Ino == named.Ino {
				os.Remove(filepath.Join(folder, "log"))
				os.Remove(folder)
			}
			unix.Close(fd)
		}
	}, nil
}
