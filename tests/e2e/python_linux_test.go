package e2e

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/speechfeed/speechfeed/internal/consumer/socket"
	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/tests/e2e/cluster"
)

// pythonCorpus is bulkyCorpus with a stage that draws from both kinds of generator.
func pythonCorpus(t *testing.T) (folder *jobtest.Folder, job string) {
	folder, _ = corpus(t)
	folder.WriteLines("my.py",
		"import os, random, time",
		"def distort(audio, *, rng): return audio * rng.uniform(0.5, 1) + random.random() / 100",
		"def hang(audio): open(os.path.dirname(__file__) + '/hanging', 'w').close(); time.sleep(1e4)")
	return folder, folder.WriteLines("job.yaml", "data: audio", "batch: {size: 2}", `stages: [{resample: {rate: 128000}}, {python: {call: "my.py:distort"}}]`)
}

func startWithPython(t *testing.T, c *cluster.Cluster, role string, env ...string) *cluster.Process {
	p := c.Daemon(role, env, "--python", jobtest.Interpreter(t))
	p.Await(map[string]string{"worker": "joined", "coordinator": "standing by"}[role])
	return p
}

// stateAndParent returns "" for a process that is gone.
func stateAndParent(pid int) (state string, parent int) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	_, _ = fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &parent)
	return state, parent
}

func childrenOf(p *cluster.Process) (pids []int) {
	folders, _ := filepath.Glob("/proc/[0-9]*")
	for _, folder := range folders {
		var pid int
		_, _ = fmt.Sscanf(folder, "/proc/%d", &pid)
		if state, parent := stateAndParent(pid); parent == p.PID() && state != "Z" {
			pids = append(pids, pid)
		}
	}
	return pids
}

// killWithChildren kills a worker that has children, and waits until they have ended too.
func killWithChildren(t *testing.T, worker *cluster.Process) {
	var children []int
	await(t, "the worker has children", func() bool {
		children = childrenOf(worker)
		return children != nil
	})
	worker.Kill()
	for _, pid := range children {
		await(t, "a child of the killed worker has ended", func() bool {
			state, _ := stateAndParent(pid)
			return state == "" || state == "Z"
		})
	}
}

func TestAPythonStageGivesTheBytesOfDumpWhileWorkersAndChildrenAreKilled(t *testing.T) {
	t.Parallel()
	folder, job := pythonCorpus(t)
	dump := cluster.NewDump(t, job, 3, 3, "--python", jobtest.Interpreter(t))
	c := cluster.New(t, folder.Path)
	// Neither of these two may get work: one has no Python, and the other has a package more.
	folder.Write("more/extra-1.0.dist-info/METADATA", nil)
	c.Worker()
	unfit := startWithPython(t, c, "worker", "PYTHONPATH="+filepath.Join(folder.Path, "more"))
	workers := []*cluster.Process{startWithPython(t, c, "worker"), startWithPython(t, c, "worker")}
	startWithPython(t, c, "coordinator")
	c.Consumer()
	tr, killed := cluster.Train(t, c.Socket, dump), 0
	for round := range 6 {
		tr.Take(20)
		if round == 2 {
			killWithChildren(t, workers[0])
			workers[0] = startWithPython(t, c, "worker")
		}
		for _, pid := range childrenOf(workers[round%2]) {
			_ = syscall.Kill(pid, syscall.SIGKILL)
			killed++
		}
	}
	tr.Finish()
	if killed < 2 || childrenOf(unfit) != nil {
		t.Errorf("%d children were killed, and the worker with other packages has the children %v", killed, childrenOf(unfit))
	}
}

func TestAPoolRunsPythonOnlyWhereItsOperatorSaysSo(t *testing.T) {
	t.Parallel()
	folder, job := pythonCorpus(t)
	c := cluster.New(t, folder.Path)
	plain := c.Coordinator()
	c.Worker()
	c.Consumer()
	client, err := socket.Open(t.Context(), c.Socket, socket.Request{Job: job, Epochs: 1})
	if err == nil {
		_, err = client.Epoch(t.Context())
		client.Close()
	}
	jobtest.RequireError(t, err, "this pool runs no Python", "--python")

	plain.Signal(syscall.SIGTERM)
	startWithPython(t, c, "coordinator").Await("leading")
	if err := awaitStall(t, c, job, "the job needs Python 3."); !strings.Contains(err.Error(), "has none") {
		t.Errorf("the wait does not say what the worker has: %v", err)
	}

	// A child that is in the middle of a call ends with its worker too.
	worker := startWithPython(t, c, "worker")
	openIndexed(t, c, socket.Request{Job: job, Epochs: 1, Set: []string{`stages=[{python: {call: "my.py:hang"}}]`}})
	await(t, "the function hangs", func() bool {
		_, err := os.Stat(filepath.Join(folder.Path, "hanging"))
		return err == nil
	})
	killWithChildren(t, worker)
}

func TestPackedChatsGiveTheBytesOfDumpOnWorkersWithoutPython(t *testing.T) {
	t.Parallel()
	folder := jobtest.NewFolder(t)
	var chats []string
	for i := range 120 {
		folder.WriteSpeech(fmt.Sprint(i, ".wav"), 16000, 2000+97*i)
		chats = append(chats, fmt.Sprintf(`{"key": "%d", "audios": ["%d.wav", "%d.wav"], "messages": [{"role": "user", "content": "<audio><audio>"}, `+
			`{"role": "assistant", "content": %q}]}`, i, i, i/2, strings.Repeat("yes no ", i%7)))
	}
	folder.WriteLines("chats.jsonl", chats...)
	folder.WriteLines("template.jinja",
		"{% for m in messages %}{{ m.role }} {{ m.content }}<end>{% endfor %}{% if add_generation_prompt %}assistant {% endif %}")
	folder.WriteLines("tokenizer.json",
		`{"added_tokens": [{"id": 0, "content": "<end>", "special": true}, {"id": 1, "content": "<audio>", "special": true}],`,
		`"pre_tokenizer": {"type": "WhitespaceSplit"}, "model": {"type": "WordLevel", "unk_token": "<end>",`,
		`"vocab": {"<end>": 0, "<audio>": 1, "user": 2, "assistant": 3, "yes": 4, "no": 5}}}`)
	job := folder.WriteLines("job.yaml",
		"data: {path: chats.jsonl, columns: {audio: none}, keep: {messages: chat, audios: audio_list}}",
		"stages:",
		"  - fbank: {from: audios}",
		`  - chat: {from: messages, tokenizer: tokenizer.json, template: template.jinja, expand: {"<audio>": {from: audios, count: "n // 1000"}}}`,
		"batch: {pack: {tokens: 64, rows: 2}}")
	dump := cluster.NewDump(t, job, 3, 3, "--python", jobtest.Interpreter(t))
	c := cluster.New(t, folder.Path)
	worker := c.Worker()
	c.Worker()
	startWithPython(t, c, "coordinator")
	c.Consumer()
	tr := cluster.Train(t, c.Socket, dump)
	tr.Take(5)
	worker.Kill()
	tr.Finish()
}
