package array

import (
	"fmt"
	"os"
	"testing"
)

// BenchmarkHDF5LargeFile finds, in scattered order, both datasets of each group
// in the file that `python testdata/make.py PATH` writes:
//
//	go test -c && SPEECHFEED_BENCH_HDF5=PATH /usr/bin/time -v ./array.test -test.run=^$ -test.bench=LargeFile
func BenchmarkHDF5LargeFile(b *testing.B) {
	const groups = 100_000
	path := os.Getenv("SPEECHFEED_BENCH_HDF5")
	if path == "" {
		b.Skip("SPEECHFEED_BENCH_HDF5 is not set")
	}
	f, err := os.Open(path)
	must(b, err)
	defer f.Close()
	info, err := f.Stat()
	must(b, err)
	for b.Loop() {
		h, err := OpenHDF5(f, info.Size())
		must(b, err)
		for step := range groups {
			i := step * 7919 % groups
			key := fmt.Sprintf("speaker%04d_utterance_%07d", i%977, i)
			audio, err := h.Find(key + "/audio")
			must(b, err)
			text, err := h.Find(key + "/text")
			must(b, err)
			if audio.Columns != 75+i%300 || text.Rows != i%50 {
				b.Fatalf("%s: got %+v and %+v", key, audio, text)
			}
		}
	}
}
