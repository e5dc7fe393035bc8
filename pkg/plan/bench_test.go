package plan_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/speechfeed/speechfeed/pkg/plan"
)

// BenchmarkQuality reports padding and balance, in percent.
func BenchmarkQuality(b *testing.B) {
	for _, n := range []int{3000, 28539, 281241} {
		items := readSpeech(n)
		for _, limit := range []struct {
			name    string
			options plan.PackOptions
		}{{"120s", bySeconds(120)}, {"600s", bySeconds(600)}, {"32rows", bySize(32)}} {
			for _, world := range []int{8, 64} {
				b.Run(fmt.Sprintf("%d/%s/%dranks", n, limit.name, world), func(b *testing.B) {
					var stats plan.Stats
					for b.Loop() {
						stats = deal(b, pack(b, items, limit.options), ranks(world)).Stats()
					}
					b.ReportMetric(100*stats.Padding, "%padding")
					b.ReportMetric(100*stats.MeanSpread, "%mean-spread")
					b.ReportMetric(100*stats.MaxSpread, "%max-spread")
					b.ReportMetric(100*stats.Idle, "%idle")
				})
			}
		}
	}
}

// BenchmarkPlan packs and deals an epoch for 1,024 ranks. B/item counts all that
// is allocated, garbage included.
func BenchmarkPlan(b *testing.B) {
	for _, n := range []int{1e6, 1e7} {
		items := readSpeech(n)
		items.Classes = uniform(n, 0, n/200).Lengths
		for _, rule := range []struct {
			name    string
			options plan.PackOptions
		}{
			{"120s", bySeconds(120)},
			{"600s", bySeconds(600)},
			{"speakers", perClass(128, 4)},
			{"sorted-runs", plan.PackOptions{Shuffle: true, Sort: plan.SortAscending, SortRun: 1000, MaxPadded: 120 * second}},
		} {
			b.Run(fmt.Sprintf("%d/%s", n, rule.name), func(b *testing.B) {
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				for b.Loop() {
					deal(b, pack(b, items, rule.options), ranks(1024))
				}
				runtime.ReadMemStats(&after)
				planned := float64(b.N * n)
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/planned, "ns/item")
				b.ReportMetric(float64(after.TotalAlloc-before.TotalAlloc)/planned, "B/item")
			})
		}
	}
}

// BenchmarkPacks packs chats of 50 to 1,500 tokens in rows of 4,096, and deals them to 8 ranks.
func BenchmarkPacks(b *testing.B) {
	for _, n := range []int{1e5, 1e7} {
		items := chats(n)
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			var s *plan.Schedule
			for b.Loop() {
				s = deal(b, pack(b, items, packsOf(4096, 1)), ranks(8))
			}
			stats := s.Stats()
			b.ReportMetric(100*stats.Fill, "%fill")
			b.ReportMetric(100*stats.MeanSpread, "%mean-spread")
			b.ReportMetric(100*stats.MaxSpread, "%max-spread")
		})
	}
}

// BenchmarkTenMillionRows times a rank's next batch, and a resume at 90%, on
// few ranks and on many.
func BenchmarkTenMillionRows(b *testing.B) {
	const n = 1e7
	p := pack(b, readSpeech(n), bySeconds(120))
	for _, world := range []int{8, 1024} {
		o := ranks(world)
		s := deal(b, p, o)
		wantEachOnce(b, takeAll(s, o), n)
		b.Run(fmt.Sprintf("next/%dranks", world), func(b *testing.B) {
			// Every rank has its turn, as one rank's few steps would stay in the cache.
			for rank, step := 0, 0; b.Loop(); step++ {
				if step == s.Steps() {
					rank, step = (rank+1)%world, 0
				}
				s.Batch(rank, step)
			}
		})
		_, o.From = take(s, o, s.Steps()*9/10)
		b.Run(fmt.Sprintf("resume/%dranks", world), func(b *testing.B) {
			for b.Loop() {
				deal(b, p, o)
			}
		})
	}
}
