package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/speechfeed/speechfeed/internal/base/textfile"
	"github.com/speechfeed/speechfeed/internal/dataset"
	"github.com/speechfeed/speechfeed/internal/dataset/overview"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/maker"
	"github.com/speechfeed/speechfeed/internal/python/runner"
	"github.com/speechfeed/speechfeed/internal/recipe"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

// jobFlags amend a job file.
type jobFlags struct {
	overrides recipe.Overrides
}

func (f *jobFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.overrides.Set, "set", nil, "override a key of the job with `KEY=VALUE`, such as batch.size=8; may be repeated")
	cmd.Flags().StringVar((*string)(&f.overrides.DefaultMode), "default-mode", "", "the `MODE` of a job that names none (default train)")
}

func (f *jobFlags) load(path string, changes ...func(*job.Job)) (*job.Job, error) {
	return recipe.LoadWith(path, f.overrides, os.ReadFile, changes...)
}

// datasetFlags open a job's data in this process.
type datasetFlags struct {
	jobFlags
	options     dataset.Options
	interpreter string
}

func (f *datasetFlags) register(cmd *cobra.Command) {
	f.jobFlags.register(cmd)
	cmd.Flags().StringVar(&f.options.CacheDir, "cache", "", "folder for catalogs (default $SPEECHFEED_CACHE, else the user's cache folder)")
	registerInterpreter(cmd, &f.interpreter)
}

func registerInterpreter(cmd *cobra.Command, name *string) {
	cmd.Flags().StringVar(name, "python", "", "the `INTERPRETER` for the job's Python functions (default $SPEECHFEED_PYTHON, else python3)")
}

// open prints the dataset's warnings. The caller closes it.
func (f *datasetFlags) open(cmd *cobra.Command, j *job.Job) (*dataset.Dataset, error) {
	f.options.Log = hclog.New(&hclog.LoggerOptions{Output: cmd.ErrOrStderr(), DisableTime: true})
	var err error
	if f.options.Store, err = diskCacheFromVariables().store(f.options.Log); err != nil {
		return nil, err
	}
	f.options.Python = runner.NewPool(cmp.Or(f.interpreter, runner.UsersInterpreter()))
	context.AfterFunc(cmd.Context(), f.options.Python.Close)
	bar := indexingBar{output: cmd.ErrOrStderr()}
	f.options.Progress = bar.show
	opened, err := dataset.Open(cmd.Context(), j, f.options)
	bar.clear()
	if err != nil {
		return nil, err
	}
	for _, warning := range opened.Summary().Warnings {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning)
	}
	return opened, nil
}

// newMaker returns one for a dataset that open has returned.
func (f *datasetFlags) newMaker(d *dataset.Dataset) *maker.Maker {
	return maker.New(d.Program().Job, maker.Options{Store: f.options.Store, Python: f.options.Python, OnChange: d.RecordChange})
}

// epochFlags pick an epoch of a run.
type epochFlags struct {
	datasetFlags
	layout plan.Layout
	epoch  int
	state  string
	// allowChanged takes a state of another job or other data.
	allowChanged bool
}

func (f *epochFlags) register(cmd *cobra.Command) {
	f.datasetFlags.register(cmd)
	flags := cmd.Flags()
	flags.IntVar(&f.epoch, "epoch", 0, "the epoch, counted from 0")
	flags.IntVar(&f.layout.WorldSize, "world-size", 0, "the number of ranks (default: the job's world_size)")
	flags.IntVar(&f.layout.Accumulate, "accumulate", 1, "batches that each rank takes for one optimizer step")
	flags.StringVar(&f.state, "state", "", "start where this JSON file of a loader's state_dict() points")
	flags.BoolVar(&f.allowChanged, "allow-changed", false, "take a --state that was saved with another job or other data")
	cmd.MarkFlagsMutuallyExclusive("epoch", "state")
}

// A plannedEpoch is an epoch, with what it was planned from.
type plannedEpoch struct {
	*dataset.Epoch
	job     *job.Job
	dataset *dataset.Dataset
}

// withEpoch plans the chosen epoch of the job file at path, for use.
func (f *epochFlags) withEpoch(cmd *cobra.Command, path string, use func(plannedEpoch) error) error {
	if f.epoch < 0 || f.layout.WorldSize < 0 || f.layout.Accumulate < 1 {
		return errors.New("--epoch and --world-size must not be negative, and --accumulate must be at least 1")
	}
	from, err := f.start()
	if err != nil {
		return err
	}
	j, err := f.load(path)
	if err != nil {
		return err
	}
	dataset, err := f.open(cmd, j)
	if err != nil {
		return err
	}
	defer dataset.Close()
	f.layout.WorldSize = cmp.Or(f.layout.WorldSize, j.WorldSize)
	if from.Fingerprint != nil {
		if err := dataset.HoldTo(*from.Fingerprint); err != nil {
			return err
		}
	}
	epoch, err := f.resume(cmd, dataset, from.Checkpoint)
	if err != nil {
		return err
	}
	return use(plannedEpoch{Epoch: epoch, job: j, dataset: dataset})
}

// resume plans the epoch that a loader would go on with.
func (f *epochFlags) resume(cmd *cobra.Command, opened *dataset.Dataset, saved plan.Checkpoint) (*dataset.Epoch, error) {
	from := saved
	if f.allowChanged {
		from.Digest = ""
	}
	epoch, err := opened.Epoch(from, f.layout)
	if err == nil && epoch.First() == epoch.Steps() {
		epoch, err = opened.Epoch(epoch.Start().NextEpoch(), f.layout)
	}
	if err == nil && !saved.Fits(epoch.Start()) {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning:", overview.ChangedWarning(saved, epoch.Start(), epoch.First()))
	}
	return epoch, err
}

// A savedState is what the file of --state holds.
type savedState struct {
	plan.Checkpoint
	// Fingerprint is in no state_dict(). A running loader adds it, so that its get is held to the files that it opened.
	Fingerprint *overview.Fingerprint `json:"fingerprint"`
}

func (f *epochFlags) start() (savedState, error) {
	from := savedState{Checkpoint: plan.Checkpoint{Epoch: f.epoch}}
	if f.state == "" && f.allowChanged {
		return from, errors.New("--allow-changed needs --state")
	}
	if f.state == "" {
		return from, nil
	}
	saved, err := os.ReadFile(f.state)
	if err != nil {
		return from, err
	}
	text, err := textfile.Decode(saved)
	if err != nil {
		return from, fmt.Errorf("%s: %w", f.state, err)
	}
	if err := json.Unmarshal([]byte(text), &from); err != nil || from.Digest == "" {
		return from, fmt.Errorf("%s is not a loader's state: write it with json.dump(loader.state_dict(), file)", f.state)
	}
	return from, nil
}
