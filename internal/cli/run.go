package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/speechfeed/speechfeed/internal/batch"
	"github.com/speechfeed/speechfeed/internal/consumer"
	"github.com/speechfeed/speechfeed/internal/consumer/socket"
	"github.com/speechfeed/speechfeed/internal/daemon/embedded"
	"github.com/speechfeed/speechfeed/internal/job"
)

// epochRun pulls one epoch for every rank, and counts what comes.
type epochRun struct {
	socket  string
	timeout time.Duration
	request socket.Request
	cache   string
	python  string
	stderr  io.Writer
	bar     *progressbar.ProgressBar

	mu                       sync.Mutex
	rows, filler, bad, bytes int64
	seconds                  float64
	tally                    tally
}

func runCommand() *cobra.Command {
	r := &epochRun{request: socket.Request{Epochs: 1, Loader: rand.Text()}} // As one loader, all ranks read one version of the data.
	var amended jobFlags
	cmd := &cobra.Command{
		Use:   "run JOB",
		Short: "Pull an epoch for every rank through the whole system",
		Args:  oneJob,
		RunE: func(cmd *cobra.Command, args []string) error {
			r.request.Job, r.stderr = args[0], cmd.ErrOrStderr()
			r.request.Set, r.request.DefaultMode = amended.overrides.Set, amended.overrides.DefaultMode
			if r.request.WorldSize < 0 || r.request.From.Epoch < 0 || r.timeout < 0 || r.request.Accumulate < 1 {
				return errors.New("--world-size, --epoch and --timeout must not be negative, and --accumulate must be at least 1")
			}
			if r.socket != "" && r.python != "" {
				return fmt.Errorf("--python has no effect on the server at %s: give it to that server instead", r.socket)
			}
			if r.socket == "" {
				stop, err := r.embed(cmd.Context())
				if err != nil {
					return err
				}
				defer stop()
			}
			return r.run(cmd.Context(), cmd.OutOrStdout())
		},
	}
	amended.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&r.socket, "socket", os.Getenv("SPEECHFEED_SOCKET"), "pull from the consumer at `PATH`, instead of embedding all roles")
	flags.IntVar(&r.request.WorldSize, "world-size", 0, "the number of ranks (default: the job's)")
	flags.IntVar(&r.request.Accumulate, "accumulate", 1, "batches that each rank takes for one optimizer step")
	flags.StringVar(&r.cache, "cache", "", "folder for catalogs, without --socket (default $SPEECHFEED_CACHE, else the user's cache folder)")
	registerInterpreter(cmd, &r.python)
	flags.IntVar(&r.request.From.Epoch, "epoch", 0, "the epoch, counted from 0")
	flags.DurationVar(&r.timeout, "timeout", 2*time.Minute, "how long a rank may wait for a batch, indexing aside; 0 is no limit")
	return cmd
}

// embed starts all roles behind a temporary socket, which becomes r's.
func (r *epochRun) embed(ctx context.Context) (stop func(), err error) {
	store, err := diskCacheFromVariables().store(hclog.New(&hclog.LoggerOptions{Output: r.stderr, DisableTime: true}))
	if err != nil {
		return nil, err
	}
	system, err := embedded.Start(ctx, embedded.Options{Store: store, CacheDir: r.cache, Python: r.python})
	if err != nil {
		return nil, err
	}
	// Not TMPDIR, which may be too long for a socket's path.
	folder, err := os.MkdirTemp("/tmp", "speechfeed-run-")
	if err != nil {
		system.Close()
		return nil, err
	}
	remove := func() {
		system.Close()
		os.RemoveAll(folder)
	}
	r.socket = filepath.Join(folder, "socket")
	listener, err := socket.Listen(r.socket)
	if err != nil {
		remove()
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	served := make(chan error)
	go func() { served <- socket.Serve(ctx, listener, system.Consumer, hclog.NewNullLogger()) }()
	return func() {
		cancel()
		if err := <-served; err != nil {
			fmt.Fprintln(r.stderr, "warning:", err)
		}
		remove()
	}, nil
}

func (r *epochRun) run(ctx context.Context, stdout io.Writer) error {
	first, err := r.open(ctx, 0)
	if err != nil {
		return err
	}
	defer first.Close()
	epoch, err := first.Epoch(ctx)
	if err != nil {
		return err
	}
	if epoch.WorldSize > consumer.MaxFeeds {
		return fmt.Errorf("one consumer serves at most %d ranks, not %d: lower --world-size", consumer.MaxFeeds, epoch.WorldSize)
	}
	for _, warning := range epoch.Warnings {
		fmt.Fprintln(r.stderr, "warning:", warning)
	}

	began := time.Now()
	r.bar = progressBar(r.stderr, fmt.Sprintf("epoch %d", epoch.Epoch), epoch.Steps*epoch.WorldSize)
	ranks, ctx := errgroup.WithContext(ctx)
	ranks.Go(func() error { return r.pull(ctx, first) })
	for rank := 1; rank < epoch.WorldSize; rank++ {
		ranks.Go(func() error {
			client, err := r.open(ctx, rank)
			if err != nil {
				return err
			}
			defer client.Close()
			return r.pull(ctx, client)
		})
	}
	if err := errors.Join(ranks.Wait(), r.bar.Clear()); err != nil {
		return err
	}
	r.summarize(stdout, epoch, time.Since(began).Seconds())
	return nil
}

func (r *epochRun) open(ctx context.Context, rank int) (*socket.Client, error) {
	request := r.request
	request.Rank = rank
	client, err := socket.Open(ctx, r.socket, request)
	if err != nil {
		return nil, err
	}
	client.Timeout = r.timeout
	return client, nil
}

func (r *epochRun) pull(ctx context.Context, client *socket.Client) error {
	for {
		next, err := client.Next(ctx)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := r.count(next.Payload); err != nil {
			return err
		}
	}
}

func (r *epochRun) count(payload []byte) error {
	b, err := batch.Decode(payload)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	valid := b.Tensor(job.ValidField)
	for flag := range slices.Chunk(valid.Data, batch.ElementSize(valid.DType)) {
		if slices.Max(flag) == 0 {
			r.filler++
		} else {
			r.rows++
		}
	}
	for _, row := range b.BadRows {
		fmt.Fprintf(r.stderr, "warning: utterance %q gave way to a filler row: %s\n", row.Key, row.Reason)
	}
	r.bad += int64(len(b.BadRows))
	r.tally.add(b, r.stderr)
	r.bytes += int64(len(payload))
	r.seconds += b.Seconds
	return r.bar.Add(1)
}

func (r *epochRun) summarize(w io.Writer, epoch socket.Epoch, elapsed float64) {
	megabytes := float64(r.bytes) / 1e6
	fmt.Fprintf(w, "epoch       %d\nranks       %d\nsteps       %d\n", epoch.Epoch, epoch.WorldSize, epoch.Steps)
	fmt.Fprintf(w, "utterances  %d\n", r.rows)
	for _, group := range epoch.LeftOut {
		fmt.Fprintf(w, "left out    %d %s\n", group.Count, group.Reason)
	}
	fmt.Fprintf(w, "failed      %d\n", r.bad)
	if r.filler > 0 {
		fmt.Fprintf(w, "filler rows %d, with the stand-ins for those that failed\n", r.filler)
	}
	r.tally.print(w)
	fmt.Fprintf(w, "audio       %s\n", time.Duration(r.seconds*float64(time.Second)).Round(100*time.Millisecond))
	fmt.Fprintf(w, "delivered   %.1f MB in %.2f s: %.0f MB/s, %.0f audio seconds a second\n",
		megabytes, elapsed, megabytes/elapsed, r.seconds/elapsed)
}
