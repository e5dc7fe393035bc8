package featurize

import (
	"fmt"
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
}

// Recording is what a row has drawn from a corpus.
type Recording struct {
	// The caller sets Name, Length and Rate before [Pipeline.Predict], which sets Needed.
	Name         string
	Length, Rate int
	Needed       Span
	// Samples are the needed ones, which [Pipeline.Apply] only reads. Without any, the stage leaves the row as it is.
	Samples []float32
	// Silent is set by Apply if the stage could do nothing, as these samples or the row's are all zeros.
	Silent bool
}

// Corpora lists what the stages draw from, in the order of [Row.Recordings].
func (p *Pipeline) Corpora() []Corpus {
	corpora := make([]Corpus, len(p.corpora))
	for i, d := range p.corpora {
		corpora[i] = d.corpus
	}
	return corpora
}

// Pick draws the place of a row's recording in a corpus, uniformly from [0, 1).
// It reports false if the stage leaves the row alone.
func (p *Pipeline) Pick(r *Row, corpus int) (place float64, needed bool) {
	s := p.corpora[corpus].step
	pick := s.drawsFor(r).Fork(recordingDraw)
	return pick.Float(), s.reaches(r)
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

// checkRate refuses a recording that cannot be brought to the audio's rate.
func (rec *Recording) checkRate(rate int) error {
	if rec.Length > 0 && max(rec.Rate, rate) > dsp.MaxRateRatio*min(rec.Rate, rate) {
		return fmt.Errorf("%s is at %d Hz, over %d times above or below the audio's %d Hz: resample it", rec.Name, rec.Rate, dsp.MaxRateRatio, rate)
	}
	return nil
}

// recordingIn returns the row's recording and tells of it, or returns nil if it has no samples.
func (d *corpusBinding) recordingIn(r *Row) *Recording {
	rec := &r.Recordings[d.index]
	if len(rec.Samples) == 0 {
		r.NoteName("could not read", rec.Name)
		return nil
	}
	r.NoteName("recording", rec.Name)
	return rec
}

// skipForSilence notes that silence leaves the stage nothing to do.
func (rec *Recording) skipForSilence(r *Row) {
	rec.Silent = true
	r.NoteName("leaves", "it as it is: it or the recording is silent")
}

// recordingScratch holds a recording once it is brought to the audio's rate, and to its length.
type recordingScratch struct{ resampled, looped []float32 }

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
