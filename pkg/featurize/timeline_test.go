package featurize

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/speechfeed/speechfeed/internal/base/rng"
	"github.com/speechfeed/speechfeed/pkg/example"
)

// specsOf reads stages that are written as in a job file, on one line.
func specsOf(t *testing.T, stages string) (specs []StageSpec) {
	t.Helper()
	var written []any
	if err := yaml.Unmarshal([]byte("["+stages+"]"), &written); err != nil {
		t.Fatal(err)
	}
	specs = make([]StageSpec, len(written))
	for i := range specs {
		if err := specs[i].DecodeValue(written[i]); err != nil {
			t.Fatal(err)
		}
	}
	return specs
}

// The ramps are an example in which each step holds the time of its own middle: in seconds, or for the labels in their number.
const rampLabelRate, rampTurnSeconds = 50, 0.5

var rampInputs = []Column{
	{Name: audioValue, Kind: Audio}, {Name: "wide", Kind: Audio}, {Name: "pitch", Kind: Frames, Axes: 1, FrameRate: 100},
	{Name: "labels", Kind: Integers, Axes: 1, FrameRate: rampLabelRate}, {Name: "turns", Kind: Segments},
}

// ramps returns the stored values of such an example. A turn starts every half second, and its speaker is its number.
func ramps(seconds float64) []Value {
	values := []Value{{Shape: Shape{Rate: 8000}}, {Shape: Shape{Rate: 12000}}, {Shape: Shape{FrameRate: 100}}, {Shape: Shape{FrameRate: rampLabelRate}}, {}}
	for i := range values[:4] {
		v := &values[i]
		v.Length, v.Width = int(seconds*v.StepsPerSecond()), 1
		for step := range v.Length {
			v.Floats, v.Ints = append(v.Floats, float32((float64(step)+0.5)/v.StepsPerSecond())), append(v.Ints, int64(step))
		}
	}
	var turns []example.Segment
	for start := 0.0; start < seconds; start += rampTurnSeconds {
		turns = append(turns, example.Segment{Start: start, End: min(seconds, start+rampTurnSeconds), Speaker: fmt.Sprint(len(turns))})
	}
	values[4].Text = string(example.PackSegments(turns))
	return values
}

// makeRow predicts and applies a row as a maker does. With inPart it loads only what the stages say they need.
func makeRow(p *Pipeline, r *Row, stored []Value, inPart bool) error {
	setShapes := func() {
		for i := range stored {
			r.Values[i].Shape = stored[i].Shape
		}
	}
	setShapes()
	if err := p.Predict(r); err != nil {
		return err
	}
	predicted := r.Outlines()
	for i, whole := range stored {
		part, isPart := r.Needs(i)
		if !isPart || !inPart || !p.values[i].Kind.HasSteps() {
			part = Span{Length: whole.Length}
		}
		v := &r.Values[i]
		v.First, v.Floats, v.Ints = part.Start, v.Floats[:0], v.Ints[:0]
		for c := range whole.Width {
			v.Floats = append(v.Floats, stepsOf(whole.Channel(c), part, 1)...)
		}
		if whole.Ints != nil {
			v.Ints = append(v.Ints, stepsOf(whole.Ints, part, 1)...)
		}
	}
	setShapes()
	if err := p.Apply(r); err != nil {
		return err
	}
	for i, want := range predicted {
		if made := &r.Values[i]; p.values[i].Kind.HasSteps() && made.Shape != want.Shape {
			return fmt.Errorf("%s is %+v, but was predicted as %+v", p.values[i].Name, made.Shape, want.Shape)
		}
	}
	return nil
}

func rampPipeline(t *testing.T, train bool, stages string) *Pipeline {
	t.Helper()
	p, err := New(Options{Inputs: rampInputs, Stages: specsOf(t, stages), Train: train})
	if err != nil {
		t.Fatalf("%s: %v", stages, err)
	}
	return p
}

// checkRamps compares the values at the middle of each label, and returns how many it compared. It passes
// over those beside an edge or a jump, where a filter rings or a repeat begins. slack is in stored seconds.
func checkRamps(r *Row, slack float64) (compared int, err error) {
	audio, labels := &r.Values[0], &r.Values[3]
	at := func(v *Value, seconds float64) float64 {
		return float64(v.Floats[min(v.Length-1, max(0, int(seconds*v.StepsPerSecond())))])
	}
	for step := range labels.Length {
		const reach = 0.06
		middle := (float64(step) + 0.5) / rampLabelRate
		stored := at(audio, middle)
		smooth := middle > reach && middle < audio.Seconds()-reach
		for shift := -reach; smooth && shift < reach; shift += 0.002 {
			rise := at(audio, middle+shift+0.002) - at(audio, middle+shift)
			smooth = 0.0003 < rise && rise < 0.01
		}
		if !smooth {
			continue
		}
		times := []float64{at(&r.Values[1], middle), at(&r.Values[2], middle), (float64(labels.Ints[step]) + 0.5) / rampLabelRate}
		for i, time := range times {
			// The filters' gain is not quite 1, which shows in the audio's large values.
			if math.Abs(time-stored) > slack+0.003*stored {
				return 0, fmt.Errorf("at %.3f s the audio is from %.4f s, but %s from %.4f s", middle, stored, rampInputs[i+1].Name, time)
			}
		}
		covers := func(turn example.Segment) bool {
			var number float64
			_, _ = fmt.Sscan(turn.Speaker, &number)
			return turn.Start <= middle && middle <= turn.End && math.Abs((number+0.5)*rampTurnSeconds-stored) < rampTurnSeconds/2+0.003*stored+0.002
		}
		if !slices.ContainsFunc(r.Values[4].Segments(), covers) {
			return 0, fmt.Errorf("at %.3f s the audio is from %.4f s, but the turns are %v", middle, stored, r.Values[4].Segments())
		}
		compared++
	}
	return compared, nil
}

func TestTimeStagesInAnyOrderKeepRampsAligned(t *testing.T) {
	stages := []string{
		"chunk: {seconds: 1.3}", "chunk: {samples: 7001}", "chunk: {seconds: 2.5, pad: wrap}", "chunk: {seconds: 3, pad: zeros}",
		"speed: {factors: [0.9, 1.1]}", "speed: {range: [0.8, 1.25], probability: 0.7}", "speed: {factors: [0.9, 1.1], keep_length: true}",
		"resample: {rate: 11025}", "resample: {rate: 16000}", "one_of: {stages: [speed, chunk: {seconds: 1}]}",
	}
	draw, compared := rng.New(13), 0
	for range 300 {
		chosen := make([]string, draw.Between(1, 4))
		for i := range chosen {
			chosen[i] = stages[draw.Below(len(stages))]
		}
		if draw.Below(2) == 0 {
			chosen = slices.Insert(chosen, draw.Below(len(chosen)+1), "windows: {seconds: 1.1, hop: 0.7}")
		}
		listed := strings.Join(chosen, ", ")
		p, stored := rampPipeline(t, true, listed), ramps(0.5+3*draw.Float())
		r, whole := p.NewRow(), p.NewRow()
		r.Epoch, r.Piece = draw.Below(100), draw.Below(3)
		whole.Epoch, whole.Piece = r.Epoch, r.Piece
		err := errors.Join(makeRow(p, r, stored, true), makeRow(p, whole, stored, false))
		if errors.Is(err, errPastLastWindow) {
			continue
		}
		// A label is the nearest one after each change of speed or repeat, so each of those may cost half of one.
		moves := strings.Count(listed, "speed") + strings.Count(listed, "wrap") + strings.Count(listed, "keep_length")
		count, misaligned := checkRamps(r, 0.007+0.0125*float64(moves))
		if err := errors.Join(err, misaligned); err != nil {
			t.Fatalf("%s, in epoch %d: %v", listed, r.Epoch, err)
		}
		for i := range 3 {
			if !slices.Equal(r.Values[i].Floats, whole.Values[i].Floats) {
				t.Fatalf("%s: %s differs when only a part of it is loaded", listed, rampInputs[i].Name)
			}
		}
		compared += count
	}
	if compared < 5000 {
		t.Errorf("only %d labels were compared", compared)
	}
}

func TestAChunkStartsOnEachEdgeOfTheCoarsestFramesEquallyOften(t *testing.T) {
	p, stored := rampPipeline(t, true, "chunk: {seconds: 0.1, start: start}"), ramps(0.2)
	stored[3].Length, stored[3].Ints, stored[3].Floats = 9, stored[3].Ints[:9], stored[3].Floats[:9] // The labels end a frame early.
	r, counts := p.NewRow(), map[string]int{}
	for r.Epoch = range 4000 {
		if err := makeRow(p, r, stored, true); err != nil {
			t.Fatal(err)
		}
		counts[fmt.Sprint(r.Values[5].Text, r.Values[3].Ints[:1], len(r.Values[0].Floats), len(r.Values[1].Floats), len(r.Values[2].Floats))]++
	}
	want := map[string]float64{}
	for edge := range 5 {
		want[fmt.Sprint(fmt.Sprint(160*edge), []int{edge}, 800, 1200, 10)] = 0.2
	}
	requireShares(t, counts, want)
}

func TestAudiosOfTwoRatesAreCutWhereTheirSamplesCoincide(t *testing.T) {
	p, stored := rampPipeline(t, true, "chunk: {seconds: 0.1, value: [audio, wide]}"), ramps(1)
	r := p.NewRow()
	for r.Epoch = range 50 {
		if err := makeRow(p, r, stored, true); err != nil {
			t.Fatal(err)
		}
		narrow, wide := float64(r.Values[0].Floats[0])-0.5/8000, float64(r.Values[1].Floats[0])-0.5/12000
		if math.Abs(narrow-wide) > 1e-6 {
			t.Fatalf("they start at %.6f s and %.6f s", narrow, wide)
		}
	}
}

func TestTheMiddleAndWindowsStartOnTheCoarsestSamples(t *testing.T) {
	for stage, want := range map[string]string{"chunk: {samples: 7998": "1", "windows: {seconds: 0.1, hop: 0.875": "7000", "windows: {seconds: 0.1, hop: 0.001125": "9"} {
		p := rampPipeline(t, false, stage+", value: [audio, wide], start: start}")
		r := p.NewRow()
		r.Piece = 1
		if err := makeRow(p, r, ramps(1), true); err != nil || r.Values[5].Text != want {
			t.Errorf("%s starts at %s, want %s: %v", stage, r.Values[5].Text, want, err)
		}
	}
}

func TestOnlyTheStretchOfACutIsNeeded(t *testing.T) {
	for stages, most := range map[string]int{
		"chunk: {seconds: 0.1}": 800, "windows: {seconds: 0.1}": 800, "resample: {rate: 16000}, chunk: {seconds: 0.1}": 1100,
	} {
		p := rampPipeline(t, true, stages)
		r := p.NewRow()
		r.Piece = 20
		if err := makeRow(p, r, ramps(4), true); err != nil {
			t.Fatal(err)
		}
		audio, isPart := r.Needs(0)
		labels, _ := r.Needs(3)
		if !isPart || audio.Length > most || labels.Length != 5 || p.Warnings() != nil {
			t.Errorf("%s needs %d samples and %d labels, with the warnings %q", stages, audio.Length, labels.Length, p.Warnings())
		}
	}
}

func TestWindowsStartEveryHopUntilOneReachesTheEnd(t *testing.T) {
	for _, c := range []struct {
		options string
		seconds float64
		want    []int
	}{
		{"seconds: 1", 0.5, []int{4000}},
		{"seconds: 1", 2, []int{8000, 8000}},
		{"seconds: 1", 2.02, []int{8000, 8000, 160}},
		{"seconds: 1, pad: zeros", 1.5, []int{8000, 8000}},
		{"seconds: 1, hop: 0.5", 2, []int{8000, 8000, 8000}},
		{"seconds: 0.5, hop: 1", 2.2, []int{4000, 4000, 1600}},
		{"seconds: 0.5, hop: 1", 2, []int{4000, 4000}},
	} {
		p, stored := rampPipeline(t, false, "windows: {"+c.options+"}"), ramps(c.seconds)
		r := p.NewRow()
		for i := range stored {
			r.Values[i].Shape = stored[i].Shape
		}
		var lengths []int
		for r.Piece = range p.Pieces(r) {
			if err := makeRow(p, r, stored, true); err != nil {
				t.Fatal(err)
			}
			lengths = append(lengths, r.Values[0].Length)
		}
		if !slices.Equal(lengths, c.want) {
			t.Errorf("%s on %g s gives %v samples, want %v", c.options, c.seconds, lengths, c.want)
		}
	}
}

func TestValuesThatAreOutOfStepAreNotCutTogether(t *testing.T) {
	for stages, want := range map[string]string{
		"pad_to_hop: {margin: 9}, chunk: {seconds: 1}":                                                 "the stage pad_to_hop has moved audio in time, but not wide",
		"speed: {value: labels}, windows: {seconds: 1}":                                                "the stage speed has moved labels in time, but not audio",
		"chunk: {seconds: 1, value: audio}, activity: {from: turns}":                                   "the stage chunk has moved audio in time, but not turns",
		"fbank, edge_frames, chunk: {seconds: 1}":                                                      "the stage edge_frames has moved features",
		"windows: {seconds: 1}, windows: {seconds: 0.5}":                                               "as an earlier stage does",
		"one_of: {stages: [windows: {seconds: 1}]}":                                                    "take it out of one_of",
		"one_of: {stages: [gain: {in_eval: true}]}":                                                    "put it on that",
		"copy: {from: turns, to: apart, aligned: false}, chunk: {seconds: 1}, activity: {from: apart}": "apart is off the timeline",
		"one_of: {stages: [fbank]}":                                                                    "it makes features, which every row needs",
		"chunk: {seconds: 1, samples: 9}":                                                              "not both",
	} {
		if _, err := New(Options{Inputs: rampInputs, Stages: specsOf(t, stages), Train: true}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", stages, err, want)
		}
	}
}

func TestColumnsOfOtherDurationsDoNotBelongTogether(t *testing.T) {
	c, err := rampPipeline(t, true, "chunk: {seconds: 1}").Collator(CollateOptions{})
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		input, lacks int
		faulty       bool
	}{{1, 240, false}, {1, 241, true}, {2, 2, false}, {2, 3, true}, {3, 2, false}, {3, 3, true}} {
		r := &Row{Values: ramps(1)}
		r.Values[test.input].Length -= test.lacks
		if fault := c.AlignmentCheck().Fault(r); strings.Contains(fault, rampInputs[test.input].Name) != test.faulty {
			t.Errorf("%s without %d steps: the fault is %q", rampInputs[test.input].Name, test.lacks, fault)
		}
	}
}

func TestCroppedFieldsShareTheirOffset(t *testing.T) {
	p := rampPipeline(t, true, "")
	c, err := p.Collator(CollateOptions{Fields: []Field{{Name: audioValue, Take: Cropped}, {Name: "labels", Take: Cropped, Type: "float32"}}})
	if err != nil {
		t.Fatal(err)
	}
	r := &Row{Values: ramps(0.2)}
	tensors, _, err := c.Layout([][]Outline{(&Row{Values: ramps(0.1)}).Outlines(), r.Outlines()})
	if err != nil {
		t.Fatal(err)
	}
	tensors[0].Data, tensors[1].Data = make([]byte, 2*800*4), make([]byte, 2*5*4)
	counts := map[float32]int{}
	for r.Epoch = range 4000 {
		c.Write(tensors, 1, r)
		sample, label := view[float32](tensors[0].Data)[800], view[float32](tensors[1].Data)[5]
		if want := r.Values[0].Floats[160*int(label)]; sample != want {
			t.Fatalf("the labels start at %g, and the audio at %g s", label, sample)
		}
		counts[label]++
	}
	requireShares(t, counts, map[float32]float64{0: 0.2, 1: 0.2, 2: 0.2, 3: 0.2, 4: 0.2})

	c, _ = p.Collator(CollateOptions{Fields: []Field{{Name: audioValue, Take: Cropped}, {Name: "labels"}}})
	if err := c.CheckStages(); err == nil || !strings.Contains(err.Error(), "give both take: cropped") {
		t.Errorf("whole labels beside cropped audio: %v", err)
	}
}
