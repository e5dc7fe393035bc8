package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/speechfeed/speechfeed/internal/dsp"
	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/pkg/example"
)

const (
	speedTransform, resampleTransform = "Speed", "Resample"
	volumeTransform, reverbTransform  = "Volume", "ReverbWithImpulseResponse"

	maxTransforms = 64
	// earlySeconds is what early_only keeps of a response.
	earlySeconds = 0.05
)

// A lhotseTransform is one of those that a recording or a MixedCut lists.
type lhotseTransform struct {
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"kwargs"`
}

// A transform is a lhotseTransform that we have, with its arguments.
type transform struct {
	name   string
	Factor float64 `json:"factor"`
	From   int     `json:"source_sampling_rate"`
	To     int     `json:"target_sampling_rate"`

	// Response is a recording or a cut.
	Response         json.RawMessage `json:"rir"`
	ResponseChannels []int           `json:"rir_channels"`
	EarlyOnly        bool            `json:"early_only"`
	KeepsEnergy      bool            `json:"normalize_output"`
}

// A transformChain is transforms in their order. Lhotse gives each of them rate, which is a recording's after all of them.
type transformChain struct {
	list []transform
	rate int
}

// readTransforms refuses those that we lack.
func readTransforms(listed []lhotseTransform, rate int) (chain transformChain, err error) {
	if len(listed) > maxTransforms {
		return chain, fmt.Errorf("it has %d transforms, over the limit of %d: write it out with CutSet.save_audios()", len(listed), maxTransforms)
	}
	chain.rate = rate
	for _, one := range listed {
		if !slices.Contains([]string{speedTransform, resampleTransform, volumeTransform, reverbTransform}, one.Name) {
			return chain, fmt.Errorf("it has the transform %.40q, and only Speed, Resample, Volume and ReverbWithImpulseResponse are applied: "+
				"write it out with CutSet.save_audios(), or read its stored features with use: features", one.Name)
		}
		t := transform{name: one.Name, Factor: math.NaN(), ResponseChannels: []int{0}, KeepsEnergy: true}
		err := decodeJSON(cmp.Or(string(one.Arguments), "{}"), &t)
		if err := cmp.Or(err, t.check()); err != nil {
			return chain, fmt.Errorf("its transform %s: %w", one.Name, err)
		}
		chain.list = append(chain.list, t)
	}
	return chain, nil
}

func (t *transform) check() error {
	switch {
	case t.name == resampleTransform:
		return cmp.Or(checkRate(t.From), checkRate(t.To))
	case t.name == speedTransform && !(1.0/dsp.MaxRateRatio <= t.Factor && t.Factor <= dsp.MaxRateRatio):
		return fmt.Errorf("it needs a factor from 1/%d to %[1]d", dsp.MaxRateRatio)
	case t.name == volumeTransform && !(math.Abs(t.Factor) <= math.MaxFloat32):
		return errors.New("it needs a factor")
	case t.name != reverbTransform:
		return nil
	case len(t.Response) == 0 || string(t.Response) == "null":
		return errors.New("it has a rir_generator in place of a rir, and responses are not simulated: give reverb_rir() a recording, or write the cut out with CutSet.save_audios()")
	case len(t.ResponseChannels) != 1:
		return fmt.Errorf("it has the rir_channels %v, but only one is applied: name one, or write the cut out with CutSet.save_audios()", t.ResponseChannels)
	}
	return nil
}

// before returns the time, or the duration, in the stored audio that becomes this one.
func (c transformChain) before(seconds float64) float64 {
	for _, t := range slices.Backward(c.list) {
		switch {
		case seconds == untilFileEnd:
		case t.name == resampleTransform && t.From != t.To:
			seconds = float64(samplesIn(seconds, t.From)) / float64(t.From)
		case t.name == speedTransform:
			samples := toEightDecimals(float64(samplesIn(seconds, c.rate)) * t.Factor)
			rounded := math.Floor(samples + 0.5)
			if t.Factor > 1 {
				rounded = math.Ceil(samples - 0.5)
			}
			seconds = rounded / float64(c.rate)
		}
	}
	return seconds
}

// storedRate returns the rate of the audio that the first transform expects.
func (c transformChain) storedRate() int {
	for _, t := range c.list {
		if t.name == resampleTransform {
			return t.From
		}
	}
	return c.rate
}

// rateAfter returns the rate that the last transform leaves.
func (c transformChain) rateAfter() int {
	for _, t := range slices.Backward(c.list) {
		if t.name == resampleTransform {
			return t.To
		}
	}
	return c.rate
}

// transform adds the transforms to a track as operations.
func (b cutBuilder) transform(track *catalog.Track, chain transformChain) (err error) {
	for _, t := range chain.list {
		switch t.name {
		case speedTransform:
			err = addResampling(track, int(math.RoundToEven(float64(chain.rate)*t.Factor)), chain.rate)
		case resampleTransform:
			err = addResampling(track, t.From, t.To)
		case volumeTransform:
			addOperation(track, catalog.Operation{Kind: example.Scale, Length: track.Length, Factor: t.Factor})
		case reverbTransform:
			operation := catalog.Operation{Kind: example.Reverberate, Length: track.Length, KeepsEnergy: t.KeepsEnergy}
			operation.Response, err = b.within().response(&t)
			err = cmp.Or(err, b.checkWhole(track))
			addOperation(track, operation)
		}
		if err != nil {
			return fmt.Errorf("its transform %s: %w", t.name, err)
		}
	}
	return nil
}

// response describes the one channel of a reverberation's response. As in Lhotse, its samples serve as they are, whatever their rate.
func (b cutBuilder) response(t *transform) (source catalog.Source, err error) {
	var cut lhotseCut
	if _, isRecording := recordOf(string(t.Response))["sources"]; isRecording {
		cut = lhotseCut{Type: "MultiCut", ID: "rir", Recording: new(lhotseRecording)}
		err = decodeJSON(string(t.Response), cut.Recording)
		cut.Duration = cut.Recording.Duration
	} else {
		err = decodeJSON(string(t.Response), &cut)
	}
	if err := cmp.Or(err, cut.prepare(b.depth)); err != nil {
		return source, fmt.Errorf("its rir: %w", err)
	}
	if t.EarlyOnly && cut.Type != mixedCut {
		cut.span.seconds = min(cut.span.seconds, earlySeconds)
	}
	if source, err = b.audio(&cut, t.ResponseChannels); err != nil {
		return source, err
	}
	if t.EarlyOnly {
		source.Length = min(source.Length, uint32(samplesIn(earlySeconds, int(source.Rate))))
	}
	if source.Length == 0 || source.Length > dsp.MaxTaps {
		return source, b.unreadable(source, "it has %d samples, but a response must have from 1 to %d: cut it", source.Length, dsp.MaxTaps)
	}
	if source.Channels() > 1 {
		return onChannel(source, fmt.Sprint(t.ResponseChannels[0]))
	}
	return source, nil
}
