package featurize_test

import (
	"encoding/binary"
	"fmt"
	"log"
	"math"

	"github.com/speechfeed/speechfeed/pkg/featurize"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A batch is laid out from its rows' lengths, before any audio is needed. Then each row is made and written into it.
func Example() {
	pipeline, err := featurize.New(featurize.Options{
		Inputs: []featurize.Column{{Name: "audio", Kind: featurize.Audio}},
		Stages: []featurize.StageSpec{{Name: "resample"}, {Name: "fbank", Options: map[string]any{"bins": 40}}, {Name: "spec_aug"}},
		Train:  true,
	})
	check(err)
	collator, err := pipeline.Collator(featurize.CollateOptions{Fields: []featurize.Field{
		{Name: "features"},
		{Name: "lengths", From: "features", Take: featurize.Length, Type: "int32"},
	}})
	check(err)

	samples, row := []int{44100, 22050}, pipeline.NewRow()
	begin := func(position int) *featurize.Value {
		row.Key = fmt.Sprint("utterance-", position)
		row.Values[0].Shape = featurize.Shape{Length: samples[position], Width: 1, Rate: 44100}
		return &row.Values[0]
	}

	shapes := make([][]featurize.Outline, len(samples))
	for position := range samples {
		begin(position)
		check(pipeline.Predict(row))
		shapes[position] = row.Outlines()
	}
	tensors, _, err := collator.Layout(shapes)
	check(err)
	for i, tensor := range tensors {
		size := 4 // Both fields have 32-bit elements.
		for _, extent := range tensor.Shape {
			size *= extent
		}
		tensors[i].Data = make([]byte, size)
		fmt.Println(tensor.Name, tensor.DType, tensor.Shape)
	}

	for position := range samples {
		audio := begin(position).SizeFloats()
		for i := range audio {
			audio[i] = float32(0.5 * math.Sin(0.06*float64(i)))
		}
		check(pipeline.Apply(row))
		collator.Write(tensors, position, row)
		fmt.Println(row.Key, "has", binary.LittleEndian.Uint32(tensors[1].Data[4*position:]), "frames")
	}
	// Output:
	// features F32 [2 98 40]
	// lengths I32 [2]
	// utterance-0 has 98 frames
	// utterance-1 has 48 frames
}
