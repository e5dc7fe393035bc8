package e2e

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/tests/e2e/cluster"
)

var soakFaults = flag.Int("soak", 0, "how many faults TestSoak causes; it is skipped without")

const (
	// A rank's socket and prefetch hold fewer batches than bufferedSteps, and workers have the orders of up to orderedSteps more.
	bufferedSteps = 64
	orderedSteps  = 256
	// longOutage outlasts a session in etcd.
	longOutage = 7 * time.Second
	// A round of the soak has faultsInRound, which overlap. Every loneEvery rounds, a worker is lost alone.
	faultsInRound = 24
	loneEvery     = 3
)

// fault harms a node and returns how to heal it.
type fault struct {
	name string
	// spare means that the pool must get on while the fault lasts.
	spare bool
	cause func(s *site, r *rand.Rand) (heal func())
}

func kill(_ *site, n *node) func() {
	n.Kill()
	return n.Start
}

func freeze(_ *site, n *node) func() {
	n.Signal(syscall.SIGSTOP)
	return func() { n.Signal(syscall.SIGCONT) }
}

func isolate(s *site, n *node) func()     { return n.Cut(hostsOf(s.all())...) }
func cutFromEtcd(s *site, n *node) func() { return n.Cut(hostsOf(s.etcd)...) }
func cutFromNATS(s *site, n *node) func() { return n.Cut(hostsOf(s.nats)...) }
func delay(_ *site, n *node) func()       { return n.Delay() }

func anyOf(nodes []*node, r *rand.Rand) *node { return nodes[r.IntN(len(nodes))] }

// faults never kills the first node of a kind but NATS, so that its memory tells of the whole run.
func faults() []fault {
	type pick = func(*site, *rand.Rand) *node
	on := func(victim pick, harm func(*site, *node) func()) func(*site, *rand.Rand) func() {
		return func(s *site, r *rand.Rand) func() { return harm(s, victim(s, r)) }
	}
	worker := func(s *site, r *rand.Rand) *node { return anyOf(s.workers, r) }
	consumer := func(s *site, r *rand.Rand) *node { return anyOf(s.consumers, r) }
	broker := func(s *site, _ *rand.Rand) *node { return s.nats[0] }
	leader := func(s *site, _ *rand.Rand) *node { return s.leader() }
	etcdLeader := func(s *site, _ *rand.Rand) *node { members, _ := s.members(); return members[0] }
	etcdFollower := func(s *site, r *rand.Rand) *node { members, _ := s.members(); return anyOf(members[1:], r) }
	// killableMember is the one of a role, or else another that is not the first.
	killableMember := func(role pick) pick {
		return func(s *site, r *rand.Rand) *node {
			if n := role(s, r); n != s.etcd[0] {
				return n
			}
			return anyOf(s.etcd[1:], r)
		}
	}
	killableLeader := func(s *site, _ *rand.Rand) *node {
		if first := s.coordinators[0]; s.leader() == first {
			defer freeze(s, first)()
			await(s.t, "the standby to lead", func() bool {
				output := s.coordinators[1].Output()
				return strings.LastIndex(output, "leading") > strings.LastIndex(output, "standing by")
			})
		}
		return s.coordinators[1]
	}
	return []fault{
		{"worker killed", true, on(func(s *site, r *rand.Rand) *node { return anyOf(s.workers[1:], r) }, kill)},
		{"worker frozen", true, on(worker, freeze)},
		{"worker cut off", true, on(worker, isolate)},
		{"worker cut from etcd", true, on(worker, cutFromEtcd)},
		{"worker cut from NATS", true, on(worker, cutFromNATS)},
		{"worker delayed", true, on(worker, delay)},
		{"leader killed", true, on(killableLeader, kill)},
		{"leader frozen", true, on(leader, freeze)},
		{"leader cut from etcd", true, on(leader, cutFromEtcd)},
		{"leader cut from NATS", true, on(leader, cutFromNATS)},
		{"etcd follower killed", true, on(killableMember(etcdFollower), kill)},
		{"etcd follower frozen", true, on(etcdFollower, freeze)},
		{"etcd leader killed", true, on(killableMember(etcdLeader), kill)},
		{"etcd leader frozen", true, on(etcdLeader, freeze)},
		{"etcd leader cut from its peers", true, on(etcdLeader, cutFromEtcd)},
		{"etcd leader delayed", true, on(etcdLeader, delay)},
		{"NATS killed", false, on(broker, kill)},
		{"NATS frozen", false, on(broker, freeze)},
		{"consumer killed", false, on(func(s *site, _ *rand.Rand) *node { return s.consumers[1] }, kill)},
		{"consumer frozen", false, on(consumer, freeze)},
		{"consumer cut off", false, on(consumer, isolate)},
	}
}

// manyRows returns a job whose batches are one row of about so many samples.
func manyRows(t *testing.T, rows, samples int) (folder *jobtest.Folder, job string) {
	folder = jobtest.NewFolder(t)
	for i := range 50 {
		folder.WriteSpeech(fmt.Sprintf("audio/%d.wav", i), 16000, samples+i)
	}
	lines := make([]string, rows)
	for i := range lines {
		lines[i] = fmt.Sprintf(`{"key": "u%d", "wav": "audio/%d.wav", "duration": %g}`, i, i%50, float64(samples+i%50)/16000)
	}
	folder.WriteLines("data.list", lines...)
	return folder, folder.WriteLines("job.yaml", "data: {path: data.list, trust_lengths: true, sample_rate: 16000}", "batch: {size: 1}")
}

// trial is three ranks that train on a site while it is harmed.
type trial struct {
	*site
	ranks *cluster.Ranks
	rand  *rand.Rand
}

func newTrial(t *testing.T, epochs int) *trial {
	network := cluster.NewNetwork(t)
	folder, job := manyRows(t, 3*700, 16000)
	dump := cluster.NewDump(t, job, 3, epochs)
	s := newSite(t, network, folder.Path)
	tr := &trial{s, cluster.Run(t, []string{s.sockets[0], s.sockets[0], s.sockets[1]}, dump), rand.New(rand.NewPCG(1, 0))}
	tr.advance("the start", bufferedSteps)
	return tr
}

func (tr *trial) advance(after string, steps int) {
	tr.t.Helper()
	if !tr.ranks.Hurry(steps, cluster.Patience) {
		tr.t.Fatalf("the ranks hang after %s", after)
	}
}

// inject returns the longest stall. A long fault lasts until the ranks have got past
// all that was buffered or ordered or, where the pool has no spare, for longOutage.
func (tr *trial) inject(f fault, long bool) time.Duration {
	heal := f.cause(tr.site, tr.rand)
	tr.ranks.LongestStall()
	switch {
	case long && f.spare:
		tr.advance(f.name, bufferedSteps+orderedSteps+100)
	case long:
		tr.ranks.Hurry(bufferedSteps, 0)
		time.Sleep(longOutage)
	default:
		tr.ranks.Hurry(bufferedSteps, 0)
		time.Sleep(time.Duration(200+tr.rand.IntN(1300)) * time.Millisecond)
	}
	heal()
	tr.settle(f.name)
	return tr.ranks.LongestStall()
}

// settle waits until the site is whole again, and its ranks get on.
func (tr *trial) settle(after string) {
	for _, n := range tr.all() {
		n.Await(n.ready)
	}
	tr.members()
	tr.leader()
	tr.advance(after+" and healed", bufferedSteps)
}

// storm causes a round of faults, each on a node that has no other, and returns how many began while another lasted.
// It never kills the first node of a kind, so that its memory tells of the whole run.
func (tr *trial) storm() (overlapping int) {
	type harm struct {
		heal  func()
		until time.Time
	}
	harmed := map[*node]harm{}
	healDue := func() {
		time.Sleep(time.Duration(50+tr.rand.IntN(200)) * time.Millisecond)
		tr.ranks.Hurry(bufferedSteps, 0)
		maps.DeleteFunc(harmed, func(_ *node, h harm) bool {
			isDue := time.Now().After(h.until)
			if isDue {
				h.heal()
			}
			return isDue
		})
	}
	for caused := 0; caused < faultsInRound; healDue() {
		kind := [][]*node{tr.workers, tr.workers, tr.coordinators, tr.etcd, tr.consumers, tr.nats}[tr.rand.IntN(6)]
		victim, harms := anyOf(kind, tr.rand), []func(*site, *node) func(){freeze, isolate, delay}
		if victim.name != "NATS" {
			harms = append(harms, cutFromEtcd, cutFromNATS)
		}
		if victim != kind[0] {
			harms = append(harms, kill, kill)
		}
		if _, isHarmed := harmed[victim]; isHarmed {
			continue
		}
		lasts := time.Duration(200+tr.rand.IntN(1800)) * time.Millisecond
		if caused < faultsInRound/4 && tr.rand.IntN(8) == 0 {
			lasts = longOutage
		}
		caused, overlapping = caused+1, overlapping+min(1, len(harmed))
		harmed[victim] = harm{harms[tr.rand.IntN(len(harms))](tr.site, victim), time.Now().Add(lasts)}
	}
	for len(harmed) > 0 {
		healDue()
	}
	tr.settle("a round of faults")
	return overlapping
}

// awaitCalm returns when the ranks run freely, so that the next fault is alone.
func (tr *trial) awaitCalm() {
	await(tr.t, "the ranks to run without a stall", func() bool {
		tr.ranks.LongestStall()
		for start := time.Now(); time.Since(start) < 2*time.Second; {
			tr.advance("the faults", bufferedSteps)
		}
		return tr.ranks.LongestStall() < 500*time.Millisecond
	})
}

func TestSeparateHostsUnderFaults(t *testing.T) {
	tr := newTrial(t, 2)
	long := []string{"worker cut off", "leader cut from etcd", "etcd leader cut from its peers"}
	leftToSoak := []string{"worker cut from etcd", "worker cut from NATS", "leader cut from NATS", "etcd leader delayed", "consumer cut off"}
	for _, f := range faults() {
		if !slices.Contains(leftToSoak, f.name) {
			t.Logf("%s: %.1f s", f.name, tr.inject(f, slices.Contains(long, f.name)).Seconds())
		}
	}
}

// TestSoak goes through rounds of overlapping faults, with one of the table's after each.
func TestSoak(t *testing.T) {
	if *soakFaults == 0 {
		t.Skip("give -soak 1000 -timeout 1h")
	}
	tr, start := newTrial(t, 10), time.Now()
	kinds, stalls, levels := faults(), map[string]time.Duration{}, map[string][]float64{}
	caused, overlapping := 0, 0
	for round := 0; caused < *soakFaults; round++ {
		overlapping += tr.storm()
		stalls["overlapping faults"] = max(stalls["overlapping faults"], tr.ranks.LongestStall())
		f := kinds[round%len(kinds)]
		stalls[f.name] = max(stalls[f.name], tr.inject(f, false))
		caused += faultsInRound + 1
		if round%loneEvery == 0 {
			tr.awaitCalm()
			f := kinds[round/loneEvery%3] // The first three lose a worker.
			stall := tr.inject(f, true)
			stalls[f.name+", alone"], caused = max(stalls[f.name+", alone"], stall), caused+1
			if stall > 3*time.Second {
				t.Errorf("%s alone stalled a rank for %v", f.name, stall)
			}
		}
		t.Logf("%4d faults after %4.0f s", caused, time.Since(start).Seconds())
		for _, n := range []*node{tr.coordinators[0], tr.workers[0], tr.consumers[0], tr.nats[0], tr.etcd[0]} {
			levels[n.name] = append(levels[n.name], n.Memory("VmRSS"))
		}
		_, size := tr.members()
		levels["etcd's database"] = append(levels["etcd's database"], float64(size)/(1<<20))
	}
	steps, _ := tr.ranks.Taken()
	t.Logf("%d of %d faults began during another, and each rank took at least %d steps; the longest stalls:", overlapping, caused, steps)
	for _, name := range slices.Sorted(maps.Keys(stalls)) {
		t.Logf("  %-38s %5.1f s", name, stalls[name].Seconds())
	}
	for _, name := range slices.Sorted(maps.Keys(levels)) {
		requireFlat(t, name, levels[name])
	}
}

// requireFlat compares the last quarter of a run with the second, after the warming up.
func requireFlat(t *testing.T, name string, mib []float64) {
	var medians []float64
	for quarter := range slices.Chunk(mib, (len(mib)+3)/4) {
		medians = append(medians, slices.Sorted(slices.Values(quarter))[len(quarter)/2])
	}
	t.Logf("%s, median MiB by quarter: %.1f", name, medians)
	// The database grows by pages.
	if len(medians) == 4 && medians[3] > 1.25*medians[1]+0.5 {
		t.Errorf("%s grows", name)
	}
}
