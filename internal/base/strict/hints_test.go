package strict_test

import (
	"testing"

	"github.com/speechfeed/speechfeed/internal/job/jobtest"
)

// The hints lean on the names of real keys, so they are tried on real jobs, and so is what they advise.
func TestAGuessFromAnotherLoaderIsToldItsMend(t *testing.T) {
	f := jobtest.NewFolder(t)
	f.WriteSpeech("clips/a.wav", 16000, 8000)
	f.WriteLines("data.list", `{"key": "a", "wav": "clips/a.wav", "txt": "a"}`)
	const sized = "batch: {size: 1}, "
	for _, tt := range []struct{ guess, want, mended string }{
		{"batch: {max_duration: 9}", `did you mean "max_seconds"?`, "batch: {max_seconds: 9}"},
		{"batch: {batch_size: 1}", `did you mean "size"?`, sized},
		{"batch: {max_seconds:9}", "put a space after the colon", "batch: {max_seconds: 9}"},
		{"batch: 1", "for example, {size: ...}", sized},
		{"batch: {num_buckets: 30}", "remove it", sized},
		{"batch: {drop_last: true}", "drop_short: true", "batch: {size: 1, drop_short: true, last: drop}"},
		{"Batch_Size: 1", "write batch: {size: N}", sized},
		{"max_duration: 9", "or filter: {max_seconds: N}", sized + "filter: {max_seconds: 9}"},
		{"shuffle: false", "batch: {shuffle: false}", "batch: {size: 1, shuffle: false}"},
		{"num_workers: 4", "remove it", sized},
		{sized + "mode: dev", `did you mean "valid"?`, sized + "mode: valid"},
		{sized + "stages: [rir]", `did you mean "reverb"?`, sized + "stages: {reverb: {data: clips}}"},
		{sized + "stages: [mono]", "channel: mix", sized + "channel: mix"},
		{sized + "stages: [spec_aug]", "features first, such as fbank", sized + "stages: [fbank, spec_aug]"},
		{sized + "stages: {resample: 8000}", "as in resample: {rate: 16000}", sized + "stages: {resample: {rate: 8000}}"},
		{sized + "stages: {fbank: {n_mels: 40}}", `did you mean "bins"?`, sized + "stages: {fbank: {bins: 40}}"},
		{sized + "stages: {resample: {n_mels: 40}}", "use one of filter, length, rate, value", sized},
		{sized + "stages: [add]", "add.from: name the value to read", sized + "stages: [copy: {to: twin}, add: {from: twin}]"},
		{sized + "filter: 9", "for example, {max_seconds: ...}", sized + "filter: {max_seconds: 9}"},
	} {
		f.Refuses("{data: data.list, "+tt.guess+"}", tt.want)
		f.Open("{data: data.list, " + tt.mended + "}")
	}
	f.Refuses("{data: clips, "+sized+"text: {table: [a]}}", "a manifest that has transcripts", "the folder that holds LibriSpeech/")
}
