package recipe_test

import (
	"os"
	"strings"
	"testing"

	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/internal/recipe"
)

// Released checkpoints hold these digests, whatever options a recipe has come to spell out since.
func TestRecipesKeepTheirDigests(t *testing.T) {
	f := jobtest.NewFolder(t)
	f.WriteLines("units.txt", "a 0")
	f.WriteLines("stats.json", `{"mean_stat": [0], "var_stat": [1], "frame_num": 1}`)
	f.WriteLines("corpus/bpe_69.json", `{"pre_tokenizer": {"type": "Whitespace"}, "model": {"vocab": {"a": 0}, "merges": []}}`)
	for _, tt := range []struct{ recipe, config, want string }{
		{"wenet-asr", "tokenizer_conf: {symbol_table_path: units.txt}, dataset_conf: {feats_type: log_mel_spectrogram, batch_conf: {batch_size: 1}}", "ba71e230a26cd445"},
		{"wenet-ssl", "max_epoch: 3, dataset_conf: {singal_channel_conf: {channel: 1}, batch_conf: {batch_size: 1}}", "ecf97a6753048653"},
		{"paddlespeech-stream", "batch_size: 1, vocab_filepath: units.txt, cmvn_file: stats.json", "a863afdc0981b0d5"},
		{"paddlespeech-batch", "batch_size: 1, preprocess_config: {process: [{type: speed_perturbation}, {type: fbank_kaldi}]}", "dcdba183d46dfa33"},
		{"nemo-asr", "train_ds: {batch_size: 2, perturb_speed: true, max_duration: 20}", "2c54a2ad8d284ba7"},
		{"icefall", "", "c1a30b269d6fb7cd"},
		{"tacotron2", "", "618fd55b89a8d9c0"},
		{"transformer-tts", "", "6fde3ad29b641f23"},
		{"waveflow", "", "cae3bdd9c2d8accb"},
		{"wavenet", "", "60862bbe54b5dc4d"},
		{"valle-x", "", "ec45f442b719e9d5"},
		{"wav2vec2", "seconds_per_batch: 20", "c1abbd1d6b837925"},
	} {
		j, err := recipe.Load(f.WriteLines("job.yaml", "{data: corpus, recipe: "+tt.recipe+", config: {"+tt.config+"}}"), os.ReadFile)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := j.Digest(); err != nil || !strings.HasPrefix(got, tt.want) {
			t.Errorf("%s has the digest %.16s, want %s: %v", tt.recipe, got, tt.want, err)
		}
	}
}
