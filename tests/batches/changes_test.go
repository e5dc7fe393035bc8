package batches

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/speechfeed/speechfeed/internal/audio/audiotest"
	"github.com/speechfeed/speechfeed/internal/batch"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/internal/maker"
	"github.com/speechfeed/speechfeed/internal/order"
	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/pkg/example"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

func firstOrder(t *testing.T, run *jobtest.Run) order.Order {
	t.Helper()
	epoch, err := run.Epoch(plan.Checkpoint{}, plan.Layout{})
	if err != nil {
		t.Fatal(err)
	}
	return epoch.Order(0, 0)
}

func TestAWorkerTakesItsOwnCopyOfAFile(t *testing.T) {
	original, other := audiotest.WAV(8000, audiotest.Speech(1, 8000, 900)), audiotest.WAV(8000, audiotest.Speech(2, 8000, 900))
	indexed := time.Now().Add(-time.Hour)
	for _, tt := range []struct {
		name    string
		content []byte
		time    time.Time
		// runBegins is counted from the copying.
		runBegins time.Duration
		// joinsLate has the worker start after the copying.
		joinsLate bool
		refusal   string
	}{
		{"cp -p in the run", original, indexed, -time.Minute, false, ""},
		{"cp -r before the run", original, time.Now(), time.Minute, false, ""},
		{"cp -r in the run, before the worker starts", original, time.Now(), -time.Minute, true, ""},
		{"cp -r of another version", other, time.Now(), time.Minute, false, "other bytes"},
		{"a new time in the run", original, indexed.Add(-time.Hour), -time.Minute, false, "time or ETag"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			f := jobtest.NewFolder(t)
			path := f.Write("audio/a.wav", original)
			if err := os.Chtimes(path, time.Time{}, indexed); err != nil {
				t.Fatal(err)
			}
			run := f.Open("{data: audio, mode: test, batch: {size: 1}}")
			order := firstOrder(t, run)
			order.Index.Checked = time.Now().Add(tt.runBegins).UnixNano()
			copied := f.Write("copy", tt.content)
			if err := errors.Join(os.Chtimes(copied, time.Time{}, tt.time), os.Rename(copied, path)); err != nil {
				t.Fatal(err)
			}
			options := maker.Options{Store: storage.Unrestricted()}
			if tt.joinsLate {
				options.Started = time.Now().Add(time.Minute)
			}
			if _, err := maker.New(run.Job, options).Make(t.Context(), order, nil); tt.refusal != "" {
				jobtest.RequireError(t, err, "a.wav", tt.refusal)
			} else if err != nil {
				t.Error(err)
			}
		})
	}
}

func TestAWorkerComparesTheETagAndKeepsVersionsApartInItsDiskCache(t *testing.T) {
	var version atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", fmt.Sprintf(`"%d"`, version.Load()))
		http.ServeContent(w, r, "a.wav", time.Time{}, bytes.NewReader(audiotest.WAV(8000, append(make([]int16, 8000), int16(version.Load())))))
	}))
	t.Cleanup(server.Close)
	f := jobtest.NewFolder(t)
	f.WriteLines("data.list", fmt.Sprintf(`{"key": "a", "wav": "%s/a.wav"}`, server.URL))
	const text = "{data: data.list, max_errors: 1, batch: {size: 1, shard_window: 1}}"
	old, store := f.Open(text), storage.Unrestricted()
	if err := store.UseDiskCache(f.Cache, "8MiB"); err != nil {
		t.Fatal(err)
	}
	onChange := func(order.Change) { t.Error("the old version's block was taken for the new one's") }
	m := maker.New(old.Job, maker.Options{Store: store, OnChange: onChange})
	if _, err := m.Make(t.Context(), firstOrder(t, old), nil); err != nil {
		t.Fatal(err)
	}
	version.Store(1)
	if _, err := m.Make(t.Context(), firstOrder(t, f.Open(text)), nil); err != nil {
		t.Fatal(err)
	}
	if bad := old.Batches(0)[0].BadRows; len(bad) != 1 {
		t.Errorf("the old run has the bad rows %v", bad)
	}
}

func TestAnEmptyMountPointOfTrustedFilesIsNeverReplaced(t *testing.T) {
	for _, held := range [][]string{nil, {"NOT_MOUNTED", ".keep.wav"}} {
		f := jobtest.NewFolder(t)
		if err := os.Mkdir(filepath.Join(f.Path, "mount"), 0o755); err != nil {
			t.Fatal(err)
		}
		for _, name := range held {
			f.Write("mount/"+name, nil)
		}
		f.WriteLines("data.list", `{"key": "a", "wav": "mount/a.wav", "duration": 1}`)
		if _, err := f.Open("{" + trustedData + ", batch: {size: 1}}").TryBatches(0); !maker.Retryable(err) {
			t.Errorf("with %v in the folder: %v", held, err)
		}
	}
}

func TestEachFileOfAnAverageIsReadAndChecked(t *testing.T) {
	f := jobtest.NewFolder(t)
	level := func(value int16) []int16 { return slices.Repeat([]int16{value}, 400) }
	f.Write("audio/a.wav", audiotest.WAV(8000, level(4096), level(8192)))
	f.Write("other/b.wav", audiotest.WAV(8000, level(12288)))
	run := f.Open("{data: audio, channel: 1, mode: test, batch: {size: 1}}")
	order := firstOrder(t, run)
	source := &order.Rows[0].Cells[0].Source
	other := firstOrder(t, f.Open("{data: other, batch: {size: 1}}")).Rows[0].Cells[0].Source
	channels := catalog.Mix{Joining: example.Stacked, Length: 400, Tracks: []catalog.Track{{Source: *source, Length: 400}, {Source: other, Length: 400}}}
	*source = catalog.Mixed(channels, catalog.Extent{Width: 3, Rate: 8000})
	source.Channel = catalog.AllChannels
	payload, err := maker.New(run.Job, maker.Options{Store: storage.Unrestricted()}).Make(t.Context(), order, nil)
	if err != nil {
		t.Fatal(err)
	}
	b, err := batch.Decode(payload)
	if err != nil || !slices.Equal(jobtest.Rows[float32](t, b, "audio")[0], slices.Repeat([]float32{0.25}, 400)) {
		t.Errorf("the row is not the mean of the three channels: %v", err)
	}
	confined, err := storage.Open([]string{filepath.Join(f.Path, "audio")})
	if err != nil {
		t.Fatal(err)
	}
	_, err = maker.New(run.Job, maker.Options{Store: confined}).Make(t.Context(), order, nil)
	jobtest.RequireError(t, err, "b.wav", "--allow")
	f.Write("other/b.wav", audiotest.WAV(8000, level(1)))
	_, err = maker.New(run.Job, maker.Options{Store: storage.Unrestricted()}).Make(t.Context(), order, nil)
	jobtest.RequireError(t, err, "b.wav", "when it was indexed")
}

func TestFileNamesThatAreNotUTF8KeepDistinctKeys(t *testing.T) {
	f := jobtest.NewFolder(t)
	if err := os.WriteFile(filepath.Join(f.Path, "caf\xe9"), nil, 0o644); err != nil {
		t.Skip("the file system takes only UTF-8 names")
	}
	f.WriteSpeech("audio/caf\xe9é.wav", 8000, 400)
	f.WriteSpeech("audio/caf\xe8é.wav", 8000, 400)
	keys := jobtest.ValidKeys(t, f.Open("{data: audio, mode: test, batch: {size: 2}}").Batches(0))
	slices.Sort(keys)
	if !slices.Equal(keys, []string{`caf\xe8é`, `caf\xe9é`}) {
		t.Errorf("got %q", keys)
	}
}
