// Command probe measures one part of speechfeed for bench/run.py, and prints a result as JSON.
//
//	probe [-seconds S] [-profile FILE] decode FILE...
//	probe [-seconds S] [-profile FILE] fbank|dither|whisper|mel|resample|sox|noise|reverb FILE...
//	probe [-seconds S] [-profile FILE] worker|pool JOB
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"log"
	"os"
	"runtime"
	"runtime/pprof"
	"syscall"
	"time"

	"github.com/speechfeed/speechfeed/internal/dsp"
)

// A pass goes once over the data, and returns its audio seconds and its batches or files.
type pass func() (seconds float64, items int)

type result struct {
	VectorPath string `json:"vector_path"`
	// Audio seconds per CPU second, and per second on the clock.
	Speed     float64 `json:"speed"`
	WallSpeed float64 `json:"wall_speed"`
	// For each batch or file.
	Allocations    float64 `json:"allocations"`
	AllocatedBytes float64 `json:"allocated_bytes"`
}

func main() {
	least := flag.Float64("seconds", 0.5, "the least CPU time to measure")
	profile := flag.String("profile", "", "a file for the CPU profile")
	flag.Parse()
	if flag.NArg() < 2 {
		log.Fatal("usage: probe WORK FILE...")
	}
	run, stop := prepare(flag.Arg(0), flag.Args()[1:])
	defer stop()
	run()
	if *profile != "" {
		check(pprof.StartCPUProfile(must(os.Create(*profile))))
		defer pprof.StopCPUProfile()
	}
	check(json.NewEncoder(os.Stdout).Encode(measure(run, *least)))
}

func prepare(work string, paths []string) (run pass, stop func()) {
	switch {
	case work == "worker":
		return making(paths[0])
	case work == "pool":
		return feeding(paths[0])
	case work == "decode":
		return decoding(paths), func() {}
	case transforms[work] == nil:
		check(errors.New("no such work: " + work))
	}
	return transforming(transforms[work], paths), func() {}
}

func measure(run pass, least float64) result {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	began, cpuBefore := time.Now(), cpuSeconds()
	seconds, items := 0.0, 0
	for items == 0 || cpuSeconds()-cpuBefore < least {
		moreSeconds, moreItems := run()
		seconds, items = seconds+moreSeconds, items+moreItems
	}
	wall, cpu := time.Since(began).Seconds(), cpuSeconds()-cpuBefore
	runtime.ReadMemStats(&after)
	return result{
		VectorPath: dsp.VectorPath(), Speed: seconds / cpu, WallSpeed: seconds / wall,
		Allocations:    float64(after.Mallocs-before.Mallocs) / float64(items),
		AllocatedBytes: float64(after.TotalAlloc-before.TotalAlloc) / float64(items),
	}
}

func cpuSeconds() float64 {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
