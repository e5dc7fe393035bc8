package dataset_test

import (
	"testing"

	"github.com/speechfeed/speechfeed/internal/job/jobtest"
)

func TestRowsThatDifferInALaterItemOfAListAreDifferentUtterances(t *testing.T) {
	f := jobtest.NewFolder(t)
	for _, name := range []string{"a.wav", "b.wav", "c.wav"} {
		f.WriteSpeech(name, 8000, 100)
	}
	f.WriteLines("list", `{"key": "a", "wav": "a.wav", "x": ["a.wav", "b.wav"]}`, `{"key": "a", "wav": "a.wav", "x": ["a.wav", "c.wav"]}`)
	f.Refuses("{data: {path: list, keep: {x: audio_list}}, skip: [a], batch: {size: 1}}", `different utterances have the key "a"`)
}
