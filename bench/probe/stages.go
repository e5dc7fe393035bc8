package main

import (
	"github.com/speechfeed/speechfeed/internal/base/rng"
	"github.com/speechfeed/speechfeed/pkg/featurize"
)

// drawing runs a stage with one recording of so many seconds, which is in memory.
func drawing(stage string, rate, seconds int) transform {
	pipeline := must(featurize.New(featurize.Options{
		Inputs: []featurize.Column{{Name: "audio", Kind: featurize.Audio}},
		Stages: []featurize.StageSpec{{Name: stage, Options: map[string]any{"data": "in memory"}}},
		Train:  true,
	}))
	draw, samples := rng.New(0), make([]float32, seconds*rate)
	for i := range samples {
		samples[i] = float32(draw.Float() - 0.5)
	}
	row := pipeline.NewRow()
	audio, recording := &row.Values[0], &row.Recordings[0]
	recording.Length, recording.Rate = len(samples), rate
	return func(_, x []float32) {
		row.Epoch++
		audio.Shape = featurize.Shape{Length: len(x), Width: 1, Rate: rate}
		check(pipeline.Predict(row))
		recording.Samples = samples[recording.Needed.Start:][:recording.Needed.Length]
		copy(audio.SizeFloats(), x)
		check(pipeline.Apply(row))
	}
}

// analysing runs a stage that makes features, and so leaves the samples as they are.
func analysing(stage string, options map[string]any, rate int) transform {
	pipeline := must(featurize.New(featurize.Options{
		Inputs: []featurize.Column{{Name: "audio", Kind: featurize.Audio}},
		Stages: []featurize.StageSpec{{Name: stage, Options: options}},
	}))
	row := pipeline.NewRow()
	audio := &row.Values[0]
	return func(_, x []float32) {
		audio.Shape, audio.Floats = featurize.Shape{Length: len(x), Width: 1, Rate: rate}, x
		check(pipeline.Apply(row))
	}
}
