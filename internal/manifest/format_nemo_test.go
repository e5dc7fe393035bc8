package manifest_test

import (
	"fmt"
	"testing"

	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/pkg/plan"
)

func TestAShardIsTheTarWithItsNumber(t *testing.T) {
	f := jobtest.NewFolder(t)
	f.Write("audio_1.tar", shardOf(t, "a.wav", "same.wav"))
	f.Write("audio_2.tar", shardOf(t, "b.wav", "c.wav", "same.wav"))
	row := func(name string, shard int) string {
		return fmt.Sprintf(`{"audio_filepath": "%s.wav", "shard_id": %d, "text": "a"}`, name, shard)
	}
	f.WriteLines("numbers.json", row("other", 0), row("same", 1), row("b", 2), row("far", 7))
	f.WriteLines("positions.json", row("a", 0), row("b", 1))
	f.WriteLines("manifest_2.json", `{"audio_filepath": "c.wav", "text": "a"}`, `{"audio_filepath": "b.wav", "_skipme": 1}`)
	for data, want := range map[string]string{
		"numbers.json":                "[same in audio_1.tar b in audio_2.tar] [{of shards that are not among the tars 2}]",
		"numbers.json, literal: true": "[same in audio_1.tar b in audio_2.tar] [{of shards that are not among the tars 2}]",
		"positions.json":              "[a in audio_1.tar b in audio_2.tar] []",
		"manifest_2.json":             "[c in audio_2.tar] [{that set _skipme 1}]",
	} {
		planned, err := f.Open(inOrder("{format: nemo, tars: 'audio_{1..2}.tar', path: "+data+"}")).Epoch(plan.Checkpoint{}, plan.Layout{WorldSize: 1})
		if err != nil {
			t.Fatal(err)
		}
		var places []string
		for _, row := range planned.Order(0, 0).Rows {
			places = append(places, row.Key+" in "+row.Cells[0].Source.Path[len(f.Path)+1:])
		}
		if got := fmt.Sprint(places, planned.LeftOut()); got != want {
			t.Errorf("%s gives %s, want %s", data, got, want)
		}
	}
}
