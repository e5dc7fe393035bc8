package batches

import (
	"fmt"
	"strings"
	"testing"
)

func TestSharesGoDownTheGroups(t *testing.T) {
	f := sources(t, source{"a", 300, 1, 1}, source{"b", 100, 1, 9}, source{"c", 200, 1, 3})
	const a, b, c = "{path: a.list, weight: 1}", "{path: b.list, weight: 3}", "{path: c.list, weight: 1}"
	for _, tt := range []struct{ data, mix, want string }{
		{"[" + a + ", " + b + ", " + c + "]", "", "map[a:120 b:360 c:120]"},
		{"[{weight: 2, data: [" + a + ", " + b + "]}, " + c + "]", "", "map[a:100 b:300 c:200]"},
		{"[{weight: 1, data: [a.list, {data: b.list}]}, " + c + "]", "", "map[a:225 b:75 c:300]"},
		{"[{data: [" + a + ", " + b + "]}, c.list]", "", "map[a:100 b:300 c:200]"},
		{"[{data: [a.list, b.list]}, c.list]", "temperature: 1e12", "map[a:150 b:150 c:300]"},
		{"[{path: a.list, weight: 100}, b.list, c.list]", "default_weight: size", "map[a:150 b:150 c:300]"},
	} {
		counts := map[string]int{}
		for _, order := range ordersOf(t, f.Open("batch: {size: 8}\nmix: {by: rows, "+tt.mix+"}\ndata: "+tt.data), 1) {
			for _, row := range order.Rows {
				counts[row.Key[:1]]++
			}
		}
		if fmt.Sprint(counts) != tt.want {
			t.Errorf("%s gives %v, want %s", tt.data, counts, tt.want)
		}
	}
	grouped := "batch: {size: 8}\ndata: [{weight: 1, data: [" + a + ", " + b + "]}, " + c + "]\n"
	wantShares(t, ordersOf(t, f.Open(grouped), 0), 0.01, map[string]float64{"a": 0.125, "b": 0.375, "c": 0.5})
	if _, hours := sharesOf(ordersOf(t, f.Open(grouped+"mix: {by: rows, hours: 2}"), 0)); hours < 1.96 || hours > 2.04 {
		t.Errorf("an epoch of 2 hours has %g", hours)
	}
	if f.Open(grouped).Summary().Digest == f.Open(strings.Replace(grouped, "weight: 1, data", "weight: 2, data", 1)).Summary().Digest {
		t.Error("a group's weight is not in the digest")
	}
}

func TestAnOuterGroupsConstantsWin(t *testing.T) {
	f := sources(t, source{"a", 1, 1, 1}, source{"b", 1, 1, 1})
	b := f.Open(`{mode: valid, batch: {size: 2, sort: none}, data: [{set: {x: outer}, data: [
		{set: {x: inner, y: inner}, data: {path: a.list, keep: [x, y], set: {y: own}}}, {path: b.list, keep: [x, y], set: {x: own, y: own}}]}]}`).Batches(0)[0]
	if got := fmt.Sprint(b.Strings["x"], b.Strings["y"]); got != "[outer outer] [inner own]" {
		t.Errorf("x and y are %s", got)
	}
}

func TestAWrongGroupIsRefusedByItsPlace(t *testing.T) {
	f := sources(t)
	for data, want := range map[string]string{
		"[a, {data: [{path: b, weight: 1}, c]}]":         "data.1.data.1: the key weight is missing",
		"[{data: [a, b], weight: 0}]":                    "data.0.weight: must be from",
		"[{data: []}]":                                   "data.0.data: the group is empty",
		"[{data: a, path: b}]":                           `data.0.path: unknown key "path"`,
		"[{data: [a, b]}, {data: [c, {format: jsonl}]}]": "data.1.data.1: the key path is missing",
	} {
		f.Refuses("batch: {size: 1}\ndata: "+data, want)
	}
}
