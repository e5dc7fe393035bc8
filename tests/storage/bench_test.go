package storage_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/speechfeed/speechfeed/internal/batch"
	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/internal/storage/storagetest"
)

const (
	addedLatency  = 30 * time.Millisecond
	proxyVariable = "STORAGE_TEST_PROXY_TO"
	rounds        = 3
	stepsInRound  = 24
)

// The slow server is this program again, so that its work is not counted as the worker's. It stands before an S3 server, or serves a folder as one.
func TestMain(m *testing.M) {
	target := os.Getenv(proxyVariable)
	if target == "" {
		os.Exit(m.Run())
	}
	listener, err := net.FileListener(os.NewFile(3, "listener"))
	if err != nil {
		panic(err)
	}
	if filepath.IsAbs(target) {
		panic(serveSlowly(listener, target))
	}
	for {
		client, err := listener.Accept()
		if err != nil {
			panic(err)
		}
		go relaySlowly(client, target)
	}
}

func serveSlowly(listener net.Listener, folder string) error {
	files := http.StripPrefix("/"+storagetest.Bucket, http.FileServer(http.Dir(folder)))
	server := http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(addedLatency)
		files.ServeHTTP(w, r)
	})}
	return server.Serve(listener)
}

// relaySlowly delays what a client sends. It parses no HTTP, since a proxy that does takes half as much CPU as the store behind it.
func relaySlowly(client net.Conn, target string) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		panic(err)
	}
	go func() {
		defer server.Close()
		request := make([]byte, 16<<10)
		for {
			n, err := client.Read(request)
			if err != nil {
				return
			}
			time.Sleep(addedLatency)
			_, _ = server.Write(request[:n]) // If that fails, so does the copy below.
		}
	}()
	_, _ = io.Copy(client, server) // The client sees any fault as a lost connection.
}

func startSlowProxy(b *testing.B, endpoint string) string {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		b.Fatal(err)
	}
	defer listener.Close()
	file, err := listener.File()
	if err != nil {
		b.Fatal(err)
	}
	defer file.Close()
	proxy := exec.Command(os.Args[0])
	proxy.Env, proxy.ExtraFiles = []string{proxyVariable + "=" + strings.TrimPrefix(endpoint, "http://")}, []*os.File{file}
	if err := proxy.Start(); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _, _ = proxy.Process.Kill(), proxy.Wait() })
	return "http://" + listener.Addr().String()
}

// A tally is what some work took, in seconds.
type tally struct {
	audio, wall, cpu, idle, requests, rows float64
}

func now(b *testing.B, system pool) tally {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return tally{
		wall: float64(time.Now().UnixNano()) / 1e9, cpu: float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9,
		idle: system.cpus.Usage().AwaitingStorage.Seconds() / float64(runtime.GOMAXPROCS(0)), requests: float64(system.store.Activity().Requests),
	}
}

// pull adds a round of steps, on a fresh system with a cold disk cache, after its first few.
func (t *tally) pull(b *testing.B, f *jobtest.Folder, run *jobtest.Run) {
	feed, system := openFeed(b, f, run)
	defer system.Close()
	defer feed.Close()
	take(b, feed, 4)
	before := now(b, system)
	for range stepsInRound {
		got, err := feed.Next(b.Context())
		if err != nil {
			b.Fatal(err)
		}
		made, err := batch.Decode(got.Payload)
		if err != nil {
			b.Fatal(err)
		}
		t.audio, t.rows = t.audio+made.Seconds, t.rows+float64(len(made.Keys()))
		got.Release()
	}
	after := now(b, system)
	t.idle += after.idle - before.idle
	t.wall, t.cpu, t.requests = t.wall+after.wall-before.wall, t.cpu+after.cpu-before.cpu, t.requests+after.requests-before.requests
}

// BenchmarkWorker turns FLAC shards into filterbanks, from local files and from a slow S3 in turns.
//
// A real store runs on other machines. So under "apart" the servers get only the cores that GOMAXPROCS
// leaves over. Under "shared" all processes run anywhere, and the servers take time from the worker.
func BenchmarkWorker(b *testing.B) {
	f := jobtest.NewFolder(b)
	writeShards(b, f, 16, 128, "flac", flacClips(7*rate, 12*rate, 13*rate, 14*rate, 15*rate)...)
	for _, store := range []string{"files", "seaweedfs"} {
		start := func(b *testing.B) (root string) {
			target, root := f.Path, "s3://"+storagetest.Bucket
			if store == "seaweedfs" {
				server := storagetest.StartS3(b)
				target, root = server.Endpoint, server.Upload(f.Path, "bench")
			}
			storagetest.UseEndpoint(b, startSlowProxy(b, target))
			return root
		}
		b.Run(store+"/apart", func(b *testing.B) {
			own, all := runtime.GOMAXPROCS(0), runtime.NumCPU()
			if _, err := exec.LookPath("taskset"); err != nil || own >= all {
				b.Skip("it needs taskset, and a GOMAXPROCS below the number of cores")
			}
			defer useCores(b, 0, all)
			useCores(b, own, all)
			root := start(b)
			useCores(b, 0, own)
			compareWithLocal(b, f, root)
		})
		b.Run(store+"/shared", func(b *testing.B) { compareWithLocal(b, f, start(b)) })
	}
}

// useCores binds this process, and those that it starts from now on, to the cores from first up to end.
func useCores(b *testing.B, first, end int) {
	command := exec.Command("taskset", "--all-tasks", "--cpu-list", "--pid", fmt.Sprintf("%d-%d", first, end-1), fmt.Sprint(os.Getpid()))
	if output, err := command.CombinedOutput(); err != nil {
		b.Fatalf("%v: %v: %s", command, err, output)
	}
}

func compareWithLocal(b *testing.B, f *jobtest.Folder, root string) {
	const job = "data: shards.list\nstages: [speed: {factors: [0.9, 1, 1.1]}, fbank: {bins: 80, dither: 1}, spec_aug]\nbatch: {size: 32%s}"
	names := []string{"local", "s3", "s3-window"}
	runs := []*jobtest.Run{
		f.Open(fmt.Sprintf(job, "")), f.Open(under(root, fmt.Sprintf(job, ""))), f.Open(under(root, fmt.Sprintf(job, ", shard_window: 4"))),
	}
	tallies := make([]tally, len(runs))
	for b.Loop() {
		for i := range rounds * len(runs) {
			tallies[i%len(runs)].pull(b, f, runs[i%len(runs)])
		}
	}
	for i, t := range tallies {
		b.ReportMetric(t.audio/t.wall, names[i]+"-audio-s/s")
		b.ReportMetric(t.cpu*1e6/t.audio, names[i]+"-CPU-µs/audio-s")
		b.ReportMetric(100*t.idle/t.wall, names[i]+"-%awaiting-storage")
		if i > 0 {
			b.ReportMetric(100*t.audio/t.wall/(tallies[0].audio/tallies[0].wall), names[i]+"-%local")
			b.ReportMetric(t.requests/t.rows, names[i]+"-requests/row")
		}
	}
}
