package storage_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"

	"github.com/speechfeed/speechfeed/internal/audio/audiotest"
	"github.com/speechfeed/speechfeed/internal/index"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/internal/storage"
	"github.com/speechfeed/speechfeed/internal/storage/storagetest"
)

// noiseClip does not compress.
func noiseClip(samples int) []byte {
	noise, random := make([]int16, samples), rand.New(rand.NewPCG(uint64(samples), 0))
	for i := range noise {
		noise[i] = int16(random.Uint32())
	}
	return audiotest.WAV(rate, noise)
}

// writeParquet has row groups that are larger than what a remote file holds in memory.
func writeParquet(t *testing.T, f *jobtest.Folder, name string, codec compress.Codec) {
	type row struct {
		ID    string `parquet:"id"`
		Audio []byte `parquet:"audio"`
		Text  string `parquet:"text"`
	}
	rows := make([]row, 24)
	for i := range rows {
		rows[i] = row{fmt.Sprint(i), noiseClip(250_000 + i), "words"}
	}
	var file bytes.Buffer
	if err := parquet.Write(&file, rows, parquet.Compression(codec), parquet.MaxRowsPerRowGroup(12), parquet.SkipPageBounds("audio"), parquet.SkipPageStatistics("audio")); err != nil {
		t.Fatal(err)
	}
	f.Write(name, file.Bytes())
}

func TestIndexingReadsRemoteAudioAtMostOnce(t *testing.T) {
	f := jobtest.NewFolder(t)
	writeParquet(t, f, "plain.parquet", &parquet.Uncompressed)
	writeParquet(t, f, "snappy.parquet", &parquet.Snappy)
	writeShards(t, f, 2, 4, "wav", noiseClip(50_000))
	for i := range 8 {
		f.Write(fmt.Sprintf("loose/%d.wav", i), noiseClip(50_000))
	}
	hub := storagetest.ServeHub(t, f.Path, "")
	for path, files := range map[string]string{"plain.parquet": "plain.parquet", "snappy.parquet": "snappy.parquet", "shards.list": "shards/*", "loose": "loose/*"} {
		var size int64
		names, _ := filepath.Glob(filepath.Join(f.Path, files))
		for _, name := range names {
			info, err := os.Stat(name)
			if err != nil {
				t.Fatal(err)
			}
			size += info.Size()
		}
		// The second time, only the manifests, a footer and the first bytes of an archive are read.
		for pass, most := range []int64{size * 105 / 100, 2000} {
			hub.Files.Reset()
			options := index.Options{Store: storage.Unrestricted(), CacheDir: f.Cache, Log: hclog.NewNullLogger(), Verify: true}
			c, err := index.Open(t.Context(), index.Corpus{Root: hub.Root, Data: []job.Data{{Path: path}}}, options)
			if err != nil {
				t.Fatal(err)
			}
			if got := hub.Files.Bytes.Load(); got > most || c.Len() < 8 {
				t.Errorf("index %d of %s read %d bytes for %d rows, and its files have %d", pass+1, path, got, c.Len(), size)
			}
			c.Close()
		}
	}
}
