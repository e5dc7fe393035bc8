package featurize

import (
	"fmt"
	"math"
	"slices"

	"github.com/speechfeed/speechfeed/internal/dsp"
)

// Corpus describes the recordings that a stage draws from, such as noises. The caller lists and reads them.
type Corpus struct {
	Stage string
	// Data is the stage's option of that name, as it was given.
	Data []any
	// MaxSeconds, unless it is 0, limits each recording.
	MaxSeconds float64
	// OfFeatures says that the stage takes the recordings' stored features, and not their audio.
	OfFeatures bool
	// EndToEnd says that a row draws further recordings, until they leave no more than [UncoveredSeconds] of [Recording.ToCover].
	EndToEnd bool
}

// Recording is what a row has drawn from a corpus.
type Recording struct {
	// The caller sets Name, Length and Rate before [Pipeline.Predict], which sets Needed. Features have a Width and a FrameRate, and no Rate.
	Name                string
	Length, Rate, Width int
	FrameRate           float64
	Needed              Span
	// ToCover is the seconds that the stage lays recordings over. Predict raises it from 0.
	ToCover float64
	// Next are the recordings that follow this one, if its corpus is [Corpus.EndToEnd].
	Next []Recording
	// Samples are the needed samples or frames, which [Pipeline.Apply] only reads. Without any, the stage leaves the row as it is.
	Samples []float32
	// Silent is set by Apply if the stage could do nothing, as these samples or the row's are all zeros.
	Silent bool
}

// Count is 1 more than the recordings that follow this one.
func (rec *Recording) Count() int { return 1 + len(rec.Next) }

// Nth returns the recording itself for 0, and else one that follows it.
func (rec *Recording) Nth(n int) *Recording {
	if n == 0 {
		return rec
	}
	return &rec.Next[n-1]
}

// Corpora lists what the stages draw from, in the order of [Row.Recordings].
func (p *Pipeline) Corpora() []Corpus {
	corpora := make([]Corpus, len(p.corpora))
	for i, d := range p.corpora {
		corpora[i] = d.corpus
	}
	return corpora
}

// Picks returns the stream whose numbers, from Float, are the places in a corpus of a row's recording and of those that follow it.
// It reports false if the stage leaves the row alone.
func (p *Pipeline) Picks(r *Row, corpus int) (places Draws, needed bool) {
	s := p.corpora[corpus].step
	return s.drawsFor(r).Fork(recordingDraw), s.reaches(r)
}

// A corpusBinding is embedded by a stage that takes a recording from a corpus.
type corpusBinding struct {
	corpus Corpus
	step   *step
	// index is its place in [Row.Recordings].
	index int
}

func (d *corpusBinding) bindCorpus(b *Binder, data []any, maxSeconds float64) {
	b.Require(len(data) > 0, "data", "name a manifest or a folder of audio")
	*d = corpusBinding{Corpus{Stage: b.step.name, Data: slices.Clone(data), MaxSeconds: maxSeconds}, b.step, len(b.pipeline.corpora)}
	if b.runs {
		b.pipeline.corpora = append(b.pipeline.corpora, d)
	}
}

// checkFits refuses a recording that cannot be brought to the rate of audio, or whose frames are not like those of features.
func (rec *Recording) checkFits(v *Value) error {
	switch {
	case rec.Length == 0:
	case v.Rate == 0 && (rec.Width != v.Width || math.Abs(rec.FrameRate/v.FrameRate-1) > 1e-6):
		return fmt.Errorf("%s has %d features %g times a second, but the utterance %d features %g times: store them alike", rec.Name, rec.Width, rec.FrameRate, v.Width, v.FrameRate)
	case max(rec.Rate, v.Rate) > dsp.MaxRateRatio*min(rec.Rate, v.Rate):
		return fmt.Errorf("%s is at %d Hz, over %d times above or below the audio's %d Hz: resample it", rec.Name, rec.Rate, dsp.MaxRateRatio, v.Rate)
	}
	return nil
}

// isThere tells of the recording, and reports whether it has samples.
func (rec *Recording) isThere(r *Row) bool {
	if len(rec.Samples) == 0 {
		r.NoteName("could not read", rec.Name)
		return false
	}
	r.NoteName("recording", rec.Name)
	return true
}

// skipForSilence notes that silence leaves the stage nothing to do.
func (rec *Recording) skipForSilence(r *Row) {
	rec.Silent = true
	r.NoteName("leaves", "it as it is: it or the recording is silent")
}

// recordingScratch holds a recording once it is brought to the audio's rate, to its length, and from logarithms to energies.
type recordingScratch struct{ resampled, looped, energies []float32 }

// samplesAt returns some of the recording's samples at a rate, and no fewer than least.
func (rec *Recording) samplesAt(r *Row, samples []float32, rate, least int) []float32 {
	if rec.Rate == rate {
		return samples
	}
	s := ScratchOf[recordingScratch](r)
	s.resampled = resize(s.resampled, max(least, dsp.ResampledLength(len(samples), rec.Rate, rate)))
	dsp.Resample(s.resampled, samples, rec.Rate, rate)
	return s.resampled
}
