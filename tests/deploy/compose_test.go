package deploy

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/internal/storage/cachedir"
	"github.com/speechfeed/speechfeed/tests/e2e/cluster"
)

const (
	// dataFolder is the one that the manual names.
	dataFolder = "/mnt/speech"
	// equalEpoch is the last line of check-epoch.
	equalEpoch = "rank 1: all "
	// pastThePrefetch is more steps than a consumer and its socket hold.
	pastThePrefetch = 200
)

func TestImagesAndCompose(t *testing.T) {
	e := startEngine(t)
	writeArchives(t, dataFolder)
	runInTurn(t, e, []step{
		{"the default image", testDefaultImage},
		{"the ffmpeg image", testFFmpegImage},
		{"the python image", testPythonImage},
		{"the trainer image", testTrainerImage},
		{"the example", testComposeExample},
		{"own data and trainers", testComposeOwnData},
		{"python", testComposePython},
		{"a memory limit", testComposeMemoryLimit},
	})
}

// downAtEnd removes the pool when the test ends, and shows its logs if it has failed.
func downAtEnd(t *testing.T, e *engine) {
	t.Cleanup(func() {
		if t.Failed() {
			logs, _ := e.try(t, "docker compose ps --all; docker compose logs --tail 40")
			t.Log(logs)
		}
		e.shell(t, "docker compose down --volumes")
	})
}

// inspect fills a template for each of a service's containers.
func inspect(service, template string) string {
	return "docker inspect --format " + quoted(template) + " $(docker compose ps --all --quiet " + service + ")"
}

func addressesOf(t *testing.T, e *engine, service string) []string {
	return strings.Fields(e.shell(t, inspect(service, "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}")))
}

func awaitWorkers(t *testing.T, e *engine, count int) {
	t.Helper()
	e.awaitOutput(t, "docker compose logs worker | grep joined | cut -d ' ' -f 1 | sort -u | wc -l", strconv.Itoa(count))
}

func testComposeExample(t *testing.T, e *engine) {
	downAtEnd(t, e)
	commands := fromManual(t, "docker compose run")
	e.expect(t, commands[0], equalEpoch)
	credentials := e.shell(t, "docker volume inspect --format {{.Mountpoint}} speechfeed_credentials") + "/tls/"
	pair, err := tls.LoadX509KeyPair(credentials+"tls.crt", credentials+"tls.key")
	must(t, err)

	e.shell(t, commands[1])
	awaitWorkers(t, e, 4)
	// The old certificate is still welcome, so the second start has kept it.
	requireCertificateForEtcd(t, addressesOf(t, e, "etcd")[0], pair)
	requireCertificateForNATS(t, addressesOf(t, e, "nats")[0]+":4222")
	// This start has run the client too.
	e.awaitOutput(t, inspect("client", "{{.State.Status}} {{.State.ExitCode}}"), "exited 0")

	e.shell(t, "docker kill speechfeed-worker-1 speechfeed-worker-2")
	e.expect(t, "docker compose run --rm --no-deps client", equalEpoch)

	e.shell(t, commands[2])
	if left := e.shell(t, "docker ps --all --quiet; docker volume ls --quiet"); left != "" {
		t.Errorf("these containers and volumes are left: %s", left)
	}
}

func testComposeOwnData(t *testing.T, e *engine) {
	downAtEnd(t, e)
	// The trainer's folder stands apart from the clone, so Compose is told where its file is.
	trainer := jobtest.NewFolder(t)
	trainer.Write("train.py", []byte(read(t, "examples/train.py")))
	commands := strings.Join(fromManual(t, "export DATA_DIR="+dataFolder), "\n")
	e.with("COMPOSE_FILE="+clone(t)+"/docker-compose.yml", "PYTHONPATH="+clone(t)+"/python").
		expect(t, "cd "+quoted(trainer.Path)+"\ncp "+dataFolder+"/job.yaml .\n"+commands, "epoch 9: loss")
	if count := e.shell(t, "docker compose logs coordinator | grep -c 'unpacking into the cache'"); count != "2" {
		t.Errorf("the coordinator has unpacked %s times, want once for each of the two archives", count)
	}
	requireSharedCache(t, e)

	socket := filepath.Join(e.folder, ".speechfeed/consumer.sock")
	ranks := cluster.Run(t, []string{socket, socket}, cluster.NewDump(t, dataFolder+"/job.yaml", 2, 3))
	for _, service := range []string{"worker", "coordinator", "consumer", "nats"} {
		requireSteps(t, ranks, "before the death of "+service)
		// The engine starts a container again only if it was not the one to end it.
		e.shell(t, "kill -KILL $("+inspect(service, "{{.State.Pid}}")+" | head -1)")
		e.awaitOutput(t, inspect(service, "{{.RestartCount}} {{.State.Status}}")+" | grep -c '1 running'", "1")
	}
	requireSteps(t, ranks, "at the end")
}

// requireSharedCache follows a training on the archives. Workers that cannot open the unpacked
// copies get the same audio from the leader, so only the leader's traffic tells the difference.
func requireSharedCache(t *testing.T, e *engine) {
	number := func(script string) int {
		n, err := strconv.Atoi(e.shell(t, "pid=$("+inspect("coordinator", "{{.State.Pid}}")+")\n"+script))
		must(t, err)
		return n
	}
	unpacked := number("cat /proc/$pid/root/var/cache/speechfeed/" + cachedir.UnpackedFolder + "/* | wc -c")
	sent := number(`awk '$1 == "eth0:" { print $10 }' /proc/$pid/net/dev`)
	t.Logf("the coordinator has unpacked %d bytes, and sent %d", unpacked, sent)
	if sent >= unpacked {
		t.Error("the workers get the audio from the coordinator, and not from the cache that they should share")
	}
}

func requireSteps(t *testing.T, ranks *cluster.Ranks, when string) {
	t.Helper()
	if !ranks.Hurry(pastThePrefetch, longWait) {
		t.Fatalf("the training stands still %s", when)
	}
}

func testComposePython(t *testing.T, e *engine) {
	// The trainers' user is not the daemons', as at most sites.
	sockets := filepath.Join(e.folder, "sockets")
	e.shell(t, "install -d -o 1000 -g 1000 "+sockets)
	e = e.with("DATA_DIR="+dataFolder, "SOCKET_DIR="+sockets, "TRAINER_USER=1000:1000", "IMAGE_TARGET=python", "PACKAGES="+packages)
	downAtEnd(t, e)
	e.shell(t, "cd "+dataFolder+`
		printf '%s\n' 'import numpy, six' 'def distort(audio, *, rng):' '    return numpy.tanh(audio * rng.uniform(1, 5))' >my.py
		sed 's/^stages:/&\n  - python: {call: "my.py:distort"}/' job.yaml >python.yaml`)
	check := "docker compose run --rm --build client check-epoch " + dataFolder + "/python.yaml"
	_, err := e.try(t, check)
	jobtest.RequireError(t, err, "--python")
	e.with("POOL_PYTHON=python3").expect(t, check, equalEpoch)
}

func testComposeMemoryLimit(t *testing.T, e *engine) {
	const limit, ranks, steps, rows = 256 << 20, 8, 20, 4
	// Each batch has 3.8 MB. A consumer that knew no limit would hold 64 MiB of them for each rank.
	data := jobtest.NewFolder(t)
	data.WriteSpeech("a.wav", 16000, 240_000)
	var lines []string
	for i := range ranks * steps * rows {
		lines = append(lines, fmt.Sprintf(`{"key": "u%d", "wav": "a.wav"}`, i))
	}
	data.WriteLines("data.list", lines...)
	dump := cluster.NewDump(t, data.WriteLines("job.yaml", "data: data.list", fmt.Sprintf("batch: {size: %d}", rows)), ranks, 1)
	limits := fmt.Sprintf("services: {coordinator: &limits {mem_limit: %d, memswap_limit: %[1]d}, worker: *limits, consumer: *limits}", limit)
	sockets := filepath.Join(e.folder, "limited")
	e = e.with("DATA_DIR="+data.Path, "SOCKET_DIR="+sockets, "TRAINER_USER=0:0", "COMPOSE_FILE=docker-compose.yml:"+write(t, t.TempDir(), "limits.yml", limits))
	downAtEnd(t, e)
	e.shell(t, "chmod -R a+rX $DATA_DIR && mkdir -p $SOCKET_DIR && docker compose up -d --build coordinator worker consumer")
	awaitWorkers(t, e, 2)
	e.awaitOutput(t, "docker compose logs consumer | grep -c listening", "1")

	training := cluster.Train(t, sockets+"/consumer.sock", dump)
	training.Take(1)
	// A quarter of the limit holds at least two batches for each rank, beyond the one that it has taken.
	made := awaitFullPrefetch(t, addressesOf(t, e, "worker"), ranks*3)
	t.Logf("%v batches are made, and the consumer holds %.0f MB", made, metric(t, addressesOf(t, e, "consumer")[0], "process_resident_memory_bytes")/1e6)
	if made >= ranks*steps {
		t.Errorf("the workers have made all %v batches ahead", made)
	}
	training.Finish()
	for _, service := range daemons {
		if got := metric(t, addressesOf(t, e, service)[0], "go_gc_gomemlimit_bytes"); int(got) != limit*9/10 {
			t.Errorf("%s collects its garbage for a limit of %v bytes, want nine tenths of %d", service, got, limit)
		}
		if states := e.shell(t, inspect(service, "{{.RestartCount}} {{.State.OOMKilled}}")+" | sort -u"); states != "0 false" {
			t.Errorf("%s has been restarted or killed for its memory: %s", service, states)
		}
	}
}

// awaitFullPrefetch returns how many batches the workers have made, once those are at least as many as the prefetch
// must hold and have stopped growing. A consumer that fetches too much would go on in the meantime.
func awaitFullPrefetch(t *testing.T, workers []string, atLeast float64) (made float64) {
	const quiet = 5 * time.Second
	grewAt := time.Now()
	await(t, fmt.Sprintf("the workers to make at least %v batches and then rest", atLeast), func() bool {
		total := 0.0
		for _, worker := range workers {
			total += metric(t, worker, "speechfeed_worker_batches_total")
		}
		if total != made {
			made, grewAt = total, time.Now()
		}
		return made >= atLeast && time.Since(grewAt) >= quiet
	})
	return made
}

func metric(t *testing.T, host, name string) float64 {
	t.Helper()
	reply, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: cluster.Patience}).Get("http://" + host + ":8080/metrics")
	must(t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	must(t, err)
	_, line, _ := strings.Cut(string(text), "\n"+name+" ")
	line, _, _ = strings.Cut(line, "\n")
	value, err := strconv.ParseFloat(line, 64)
	must(t, err)
	return value
}
