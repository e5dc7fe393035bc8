package storage_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/internal/maker"
	"github.com/speechfeed/speechfeed/internal/storage/storagetest"
)

const stages = "stages: [speed: {factors: [0.9, 1.1]}, fbank: {dither: 1}]\n"

// mixedCorpus has loose files, segments of long recordings and shards, and returns a job for each.
func mixedCorpus(t *testing.T) (*jobtest.Folder, map[string]string) {
	f := jobtest.NewFolder(t)
	var loose, segments []string
	for i, name := range []string{"a b.wav", "é+1.flac", "sub/100%#?.flac"} {
		f.WriteSpeech("audio/"+name, rate, 9000+40000*i)
		loose = append(loose, fmt.Sprintf(`{"key": "u%d", "wav": "audio/%s"}`, i, name))
	}
	for _, name := range []string{"long.wav", "long.flac"} {
		f.WriteSpeech(name, rate, 200*rate)
		for _, start := range []int{0, 71, 198} {
			segments = append(segments, fmt.Sprintf(`{"key": "%s%d", "wav": "%[1]s", "start": %[2]d, "end": %d}`, name, start, start+2))
		}
	}
	f.WriteLines("loose.list", loose...)
	f.WriteLines("segments.list", segments...)
	cut := func(file, transforms string) string {
		return fmt.Sprintf(`{"id": "a", "type": "MonoCut", "start": 71, "duration": 2, "channel": 0, "recording": {"sampling_rate": %d, `+
			`"sources": [{"type": "file", "channels": [0], "source": %q}], "transforms": [%s]}}`, rate, file, transforms)
	}
	faster := cut("long.flac", `{"name": "Speed", "kwargs": {"factor": 1.1}}`)
	f.WriteLines("cuts.jsonl", faster, `{"id": "b", "type": "MixedCut", "tracks": [{"cut": `+faster+`, "snr": 3}, {"cut": `+cut("long.wav", "")+`}, {"cut": `+faster+`}]}`)
	writeShards(t, f, 4, 5, "flac", flacClips(8000, 30000, 12000)...)
	return f, map[string]string{
		"loose":    stages + "data: loose.list\nbatch: {size: 3}",
		"segments": stages + "data: segments.list\nbatch: {size: 6}",
		"cuts":     stages + "data: cuts.jsonl\nbatch: {size: 2}",
		"shards":   stages + "data: shards.list\nbatch: {size: 10}",
		"window":   stages + "data: shards.list\nbatch: {size: 10, shard_window: 4}",
	}
}

func requireSame(t *testing.T, f *jobtest.Folder, server *storagetest.Server, root string, jobs map[string]string) {
	for name, job := range jobs {
		t.Run(name, func(t *testing.T) {
			local := f.Open(job)
			want := local.Batches(0)
			// Indexing meets the faults too.
			server.Inject(storagetest.Flaky())
			remote := f.Open(under(root, job))
			if listed := remote.Unreadable(1); len(listed) > 0 || remote.Summary().Digest != local.Summary().Digest {
				t.Fatalf("the catalogs differ; unreadable: %q", listed)
			}
			if !jobtest.Same(remote.Batches(0), want) {
				t.Error("the batches differ under 503s and short bodies")
			}
			server.Inject(nil)
			if feed, _ := openFeed(t, f, remote); !jobtest.Same(take(t, feed, len(want)), want) {
				t.Error("a worker's batches differ")
			}
		})
	}
}

func TestBatchesFromHTTPEqualTheLocalOnes(t *testing.T) {
	f, jobs := mixedCorpus(t)
	server := storagetest.ServeFolder(t, f.Path)
	requireSame(t, f, server, server.URL, jobs)
}

func TestBatchesFromS3EqualTheLocalOnes(t *testing.T) {
	server := storagetest.StartS3(t)
	f, jobs := mixedCorpus(t)
	jobs["folder"] = stages + "data: audio\nbatch: {size: 3}"
	requireSame(t, f, server.Proxy, server.Upload(f.Path, "my set"), jobs)
}

func TestBatchesFromTheOtherStoresEqualTheLocalOnes(t *testing.T) {
	f, all := mixedCorpus(t)
	jobs := map[string]string{"window": all["window"], "folder": stages + "data: audio\nbatch: {size: 3}"}
	hub := storagetest.ServeHub(t, f.Path, "")
	requireSame(t, f, hub.Files, hub.Root, jobs)
	for _, serve := range []func(testing.TB, string) (*storagetest.Server, string){storagetest.ServeGCS, storagetest.ServeAzure} {
		server, root := serve(t, f.Path)
		requireSame(t, f, server, root, jobs)
	}
}

func TestAWorkerAsksTheHubOnceForEachShard(t *testing.T) {
	f, jobs := mixedCorpus(t)
	hub := storagetest.ServeHub(t, f.Path, "")
	run := f.Open(under(hub.Root, jobs["shards"]))
	hub.Signature.Add(1)
	hub.Reset()
	if keys := jobtest.ValidKeys(t, run.Batches(0)); len(keys) != 20 || hub.Requests.Load() != 4 {
		t.Errorf("%d rows of 4 shards took %d requests", len(keys), hub.Requests.Load())
	}
}

func TestARowCostsOneRequestAndASegmentLittleMoreThanItsBytes(t *testing.T) {
	f, jobs := mixedCorpus(t)
	server := storagetest.ServeFolder(t, f.Path)
	for name, most := range map[string]struct{ requests, bytes int64 }{
		"loose": {3, 200_000}, "shards": {20, 500_000}, "segments": {6 * 4, 6 * 300_000},
	} {
		run := f.Open(under(server.URL, jobs[name]))
		server.Reset()
		before := run.Store.Activity()
		run.Batches(0)
		after := run.Store.Activity()
		if requests, bytes := server.Requests.Load(), server.Bytes.Load(); requests > most.requests || bytes > most.bytes ||
			after.Requests-before.Requests != requests || after.Bytes-before.Bytes != bytes {
			t.Errorf("%s: %d requests and %d bytes; the counters went from %+v to %+v", name, requests, bytes, before, after)
		}
	}
}

func TestAServersFaultNeverMarksAFileBad(t *testing.T) {
	f, jobs := mixedCorpus(t)
	server := storagetest.ServeFolder(t, f.Path)
	root := strings.Replace(server.URL, "//", "//me:secret@", 1) + "/?signature=secret"
	denyTheMiddle := func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
		if strings.HasPrefix(r.Header.Get("Range"), "bytes=0-") {
			serve.ServeHTTP(w, r)
			return
		}
		w.WriteHeader(http.StatusForbidden)
	}
	server.Inject(denyTheMiddle)
	_, indexing := f.TryOpen(under(root, jobs["segments"]))
	server.Inject(nil)
	run := f.Open(under(root, jobs["segments"]))
	server.Inject(denyTheMiddle)
	_, making := run.TryBatches(0)
	for _, err := range []error{indexing, making} {
		jobtest.RequireError(t, err, `utterance "long.`, "403 Forbidden")
		if !maker.Retryable(err) || strings.Contains(err.Error(), "secret") || run.Readable() != 6 {
			t.Errorf("%d utterances are readable after %v", run.Readable(), err)
		}
	}
}

func TestAMissingObjectIsListedAndAChangedOneIsNoticed(t *testing.T) {
	f := jobtest.NewFolder(t)
	f.WriteSpeech("a.wav", rate, 9000)
	f.WriteLines("data.list", `{"key": "a", "wav": "a.wav"}`, `{"key": "b", "wav": "b.wav"}`)
	run := f.Open(under(storagetest.ServeFolder(t, f.Path).URL, "data: data.list\nmode: test\nmax_errors: 1\nbatch: {size: 1}"))
	if listed := run.Unreadable(9); len(listed) != 1 || !strings.Contains(listed[0], "404") {
		t.Errorf("listed %q", listed)
	}
	f.WriteSpeech("a.wav", rate, 20000)
	// The job's max_errors lets the row be replaced, and counted.
	batches := run.Batches(0)
	bad := batches[0].BadRows
	if valid := jobtest.ValidKeys(t, batches); len(valid) > 0 || len(bad) != 1 || !strings.Contains(bad[0].Reason, "when it was indexed") {
		t.Errorf("the valid rows are %q, and the bad ones %v", valid, bad)
	}
}
