// Package daemon is the command line of the coordinator, the worker and the consumer.
//
// Each setting is a flag, a SPEECHFEED_* variable and a key of the config file,
// which win in that order. A daemon that cannot start says why in one line and
// exits with 1; once started it waits out any outage. One signal drains it, and
// a second ends it at once.
package daemon

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/hashicorp/go-hclog"
	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/speechfeed/speechfeed/internal/control"
	"github.com/speechfeed/speechfeed/internal/lease"
)

// Role is one of the three daemons.
type Role struct {
	name, summary string
	settings      []string // beyond the common ones
	run           func(context.Context, settings, hclog.Logger) error
}

// Main runs the role with this process's arguments and signals, and exits.
func (r Role) Main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // The next signal has its default effect.
	os.Exit(r.Run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// Run runs the role until ctx ends, and returns the exit status.
func (r Role) Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	cmd := &cobra.Command{
		Use: r.name, Args: cobra.NoArgs, SilenceUsage: true, SilenceErrors: true,
		Long: r.summary + "\n\nEach flag is also a variable, such as SPEECHFEED_LOG_LEVEL, and a key of the --config file.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := readSettings(cmd.Flags())
			if err != nil {
				return err
			}
			return r.run(ctx, s, hclog.New(&hclog.LoggerOptions{Name: r.name, Level: s.logLevel, Output: stderr}))
		},
	}
	declareFlags(cmd.Flags(), r.settings)
	cmd.SetArgs(append([]string{}, args...)) // Nil would mean os.Args.
	cmd.SetOut(stdout)
	if err := cmd.Execute(); err != nil && ctx.Err() == nil {
		fmt.Fprintf(stderr, "%s: %v\n", r.name, err)
		return 1
	}
	return 0
}

// servers are a daemon's connections.
type servers struct {
	etcd   *lease.Client
	nats   *nats.Conn
	dialer control.Dialer
}

func connect(ctx context.Context, s settings, log hclog.Logger) (*servers, error) {
	etcdCtx, cancel := context.WithTimeout(ctx, s.connectTimeout)
	defer cancel()
	etcd, err := lease.Dial(etcdCtx, s.etcd, log)
	if err != nil {
		return nil, unreachable("etcd", s.etcd, s, err)
	}
	natsCtx, cancel := context.WithTimeout(ctx, s.connectTimeout)
	defer cancel()
	dialer := control.Dialer{URL: strings.Join(s.nats, ",")}
	conn, err := dialer.Connect(natsCtx, log)
	if err != nil {
		etcd.Close()
		return nil, unreachable("NATS", s.nats, s, err)
	}
	return &servers{etcd, conn, dialer}, nil
}

func unreachable(server string, urls []string, s settings, cause error) error {
	return fmt.Errorf("cannot reach %s at %s within %v (%s): start it, or correct --%s", server,
		control.Redact(strings.Join(urls, ",")), s.connectTimeout, control.Redact(cause.Error()), strings.ToLower(server))
}

func (s *servers) close() {
	s.nats.Close()
	s.etcd.Close()
}
