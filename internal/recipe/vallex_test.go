package recipe_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/speechfeed/speechfeed/internal/job/jobtest"
)

const valleTokenizer = `{"pre_tokenizer": {"type": "Whitespace"}, "added_tokens": [{"id": 0, "content": "[UNK]"}],
	"model": {"type": "BPE", "unk_token": "[UNK]", "vocab": {"[UNK]": 0, "_": 1, "a": 2, "b": 4, "a_": 5}, "merges": ["a _"]}}`

func valleCorpus(t *testing.T, lines ...string) *jobtest.Folder {
	f := jobtest.NewFolder(t)
	f.WriteFixture("corpus/audio_sum.hdf5", "../manifest/testdata/vallex.h5.gz")
	f.WriteLines("corpus/bpe_69.json", valleTokenizer)
	f.WriteLines("corpus/audio_ann_sum.txt", lines...)
	return f
}

func TestValleXDeliversItsFields(t *testing.T) {
	f := valleCorpus(t, "plain|1|ja|one|", "book/nested|1|en|two|", "no_phones|1|zh|a b?|", "long|20.01|en||", "negative|-0.1|en||")
	made := f.Open("{recipe: valle-x, data: corpus, mode: valid}").Batches(0)[0]
	for name, want := range map[string]string{
		"text_tokens": "[[5 4 3] [4 3 3] [2 4 0]]", "text_tokens_lens": "[[2] [1] [3]]",
		"audio_features_lens": "[[3] [2] [3]]", "languages": "[[2] [0] [1]]",
	} {
		if got := fmt.Sprint(jobtest.Rows[int64](t, made, name)); got != want {
			t.Errorf("%s is %s, want %s", name, got, want)
		}
	}
	codes := jobtest.Rows[int64](t, made, "audio_features")[1]
	if got := fmt.Sprint(made.Tensor("audio_features").Shape, codes[14:18], made.Strings["text"]); got != "[3 3 8] [19 22 -1 -1] [one two a b?]" {
		t.Errorf("the shape, the end of a short row and the texts are %s", got)
	}
	requireExplained(t, f, f.Open("{recipe: valle-x, data: corpus}"))
}

// valleBatches is VALL-E X's rule, on durations in tenths of a second.
func valleBatches(tenths []int, buckets, budget int) (batches [][]int) {
	add := func(open []int, duration int) []int {
		if len(open) > 0 && (len(open)+1)*max(duration, slices.Max(open)) > 10*budget {
			batches, open = append(batches, open), nil
		}
		return append(open, duration)
	}
	open := make([][]int, buckets)
	for _, duration := range tenths {
		bucket := int(float64(duration) / 10 / 21 * float64(buckets))
		open[bucket] = add(open[bucket], duration)
	}
	var rest []int
	for _, duration := range slices.Concat(open...) {
		rest = add(rest, duration)
	}
	return append(batches, rest)
}

func TestValleXFollowsTheBucketRuleAtEveryEdge(t *testing.T) {
	tenths := rand.New(rand.NewPCG(1, 1)).Perm(3 * 201)
	lines := make([]string, len(tenths))
	for i := range tenths {
		tenths[i] %= 201
		lines[i] = fmt.Sprintf("plain|%g|en|%d|", float64(tenths[i])/10, tenths[i])
	}
	f := valleCorpus(t, lines...)
	for _, c := range []struct{ buckets, budget int }{{1, 120}, {10, 120}, {7, 20}, {30, 45}, {210, 33}} {
		var got [][]int
		// Only training may repeat a key, and the rule is told for lines in their order.
		inOrder := *f.Open(fmt.Sprintf("{recipe: valle-x, data: corpus, config: {num_buckets: %d, max_duration: %d}}", c.buckets, c.budget)).Job
		inOrder.Batch.Shuffle = new(false)
		for _, made := range f.Open(string(inOrder.YAML())).Batches(0) {
			var durations []int
			for _, text := range made.Strings["text"] {
				duration, _ := strconv.Atoi(text)
				durations = append(durations, duration)
			}
			got = append(got, durations)
		}
		if want := valleBatches(tenths, c.buckets, c.budget); !slices.EqualFunc(got, want, slices.Equal) {
			t.Errorf("%+v gives\n%v, want\n%v", c, got, want)
		}
	}
	if train := f.Open("{recipe: valle-x, data: corpus}"); slices.Equal(train.Batches(0)[0].Strings["text"], train.Batches(1)[0].Strings["text"]) {
		t.Error("two epochs of training start alike")
	}
}

func TestValleXRefusals(t *testing.T) {
	f := valleCorpus(t, "plain|1|en|x|", "no_phones|1|en| |")
	f.Refuses("{recipe: valle-x, data: corpus}", "audio_ann_sum.txt:2", "no tokens")
	f.Refuses("{recipe: valle-x, data: corpus, config: {max_duration: 19.9}}", "config.max_duration", "from 20")
	f.Refuses("{recipe: valle-x, data: corpus, config: {num_buckets: 0}}", "config.num_buckets")
	f.Refuses("{recipe: valle-x, data: elsewhere}", "elsewhere/bpe_69.json")
	f.WriteLines("other/bpe_69.json", `{"normalizer": {"type": "Unheard"}, `+valleTokenizer[1:])
	f.Refuses("{recipe: valle-x, data: other}", "normalizer")
	f.Refuses("{recipe: valle-x, data: [corpus, other]}", "the same tokenizer")
}
