// Command probe measures one part of speechfeed for bench/run.py, and prints a result as JSON.
//
//	probe [-seconds S] [-profile FILE] decode FILE...
//	probe [-seconds S] [-profile FILE] fbank|dither|whisper|mel|vocos|resample|sox|noise|reverb FILE...
//	probe [-seconds S] [-profile FILE] worker JOB
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"log"
	"os"
	"runtime/pprof"
	"syscall"
	"time"

	"github.com/speechfeed/speechfeed/internal/dsp"
)

// A pass goes once over the data, and returns its audio seconds.
type pass func() float64

type result struct {
	VectorPath string `json:"vector_path"`
	// Speed is in audio seconds per CPU second.
	Speed float64 `json:"speed"`
}

func main() {
	least := flag.Float64("seconds", 0.5, "the least CPU time to measure")
	profile := flag.String("profile", "", "a file for the CPU profile")
	flag.Parse()
	if flag.NArg() < 2 {
		log.Fatal("usage: probe WORK FILE...")
	}
	run := prepare(flag.Arg(0), flag.Args()[1:])
	run() // The first pass fills caches and buffers, and is not measured.
	if *profile != "" {
		check(pprof.StartCPUProfile(must(os.Create(*profile))))
		defer pprof.StopCPUProfile()
	}
	check(json.NewEncoder(os.Stdout).Encode(measure(run, *least)))
}

func prepare(work string, paths []string) pass {
	switch {
	case work == "worker":
		return making(paths[0])
	case work == "decode":
		return decoding(paths)
	case transforms[work] == nil:
		check(errors.New("no such work: " + work))
	}
	return transforming(transforms[work], paths)
}

// measure repeats a pass until it has used the least CPU seconds, and at least once.
func measure(run pass, least float64) result {
	began := cpuSeconds()
	seconds := run()
	for cpuSeconds()-began < least {
		seconds += run()
	}
	return result{VectorPath: dsp.VectorPath(), Speed: seconds / (cpuSeconds() - began)}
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
