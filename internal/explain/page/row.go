package page

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/speechfeed/speechfeed/internal/base/plural"
	"github.com/speechfeed/speechfeed/internal/explain"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/maker"
	"github.com/speechfeed/speechfeed/pkg/featurize"
)

const (
	maxIDs  = 2000
	longRun = 10
	// leastSpectrumBins tells a spectrum from narrower frames, such as those of who speaks.
	leastSpectrumBins = 13
)

// A row is what a page shows of one row of a batch.
type row struct {
	*explain.InspectedRow
	Number int
	// Problems say what makes the row stand out, other than that it is not valid.
	Problems []string
	Numbers  []Fact
	Lists    []list
	Pieces   []string
	Chats    []chat
	Pictures []picture
	Players  []player
	Draws    []Fact
}

// Mark returns the class that colours a row which stands out, or "".
func (r row) Mark() string {
	switch {
	case len(r.Problems) > 0:
		return "bad"
	case r.WhyInvalid != "" || r.UnknownTokens > 0:
		return "warn"
	default:
		return ""
	}
}

// UnknownShare says how many of the row's tokens the vocabulary lacks.
func (r row) UnknownShare() string {
	return fmt.Sprintf("the vocabulary lacks %d of its %s", r.UnknownTokens, plural.Count(r.Tokens, "token"))
}

// A list is a row of ids, without its padding.
type list struct {
	Name, Caption, IDs string
}

// render gives the pictures up to a third of the row's share, and the players what the rest of the row leaves.
func (r *row) render(ctx context.Context, out *bytes.Buffer, in *explain.Inspection, share int) error {
	trace, err := in.Trace(ctx, r.Number)
	if err != nil {
		return err
	}
	r.addDraws(trace.Draws)
	r.addChats(trace.Chats)
	fields := in.Fields(r.Number)
	audio := finalAudio(fields, trace.Staged)
	r.addPictures(r.addFields(fields), audio, share/3)
	if err := templates.ExecuteTemplate(out, "row", r); err != nil {
		return err
	}
	r.addPlayers(audio, trace.Stored, share-out.Len()-playerBytes)
	out.Reset()
	return templates.ExecuteTemplate(out, "row", r)
}

// addDraws gives each stage one line. A tokenizer tells of its pieces, which are shown beside the ids.
func (r *row) addDraws(draws []maker.Draw) {
	for _, d := range draws {
		switch last := len(r.Draws) - 1; {
		case d.Stage == "tokenize":
			r.Pieces = append(r.Pieces, d.Note)
		case last >= 0 && r.Draws[last].Name == d.Stage:
			r.Draws[last].Value += " · " + d.Note
		default:
			r.Draws = append(r.Draws, Fact{d.Stage, d.Note})
		}
	}
}

func problemsOf(fields []explain.Series) (problems []string) {
	for _, s := range fields {
		if n, first := faults(&s); n > 0 {
			problems = append(problems, fmt.Sprintf("%s has %s, starting at position %d", s.Name, plural.Count(n, "non-finite value"), first))
		}
	}
	return problems
}

// addFields shows the row's numbers and ids, and returns the series that need a picture.
func (r *row) addFields(fields []explain.Series) (drawn []*explain.Series) {
	for _, s := range fields {
		switch {
		case s.Name == job.ValidField:
		case s.Single && s.Ints != nil:
			r.Numbers = append(r.Numbers, Fact{s.Name, fmt.Sprint(s.Ints[0])})
		case s.Single:
			r.Numbers = append(r.Numbers, Fact{s.Name, fmt.Sprint(s.Floats[0])})
		case s.Kind == featurize.Integers && s.Width == 1:
			r.Lists = append(r.Lists, newList(&s))
			if s.Aligned && s.Steps() > 0 {
				drawn = append(drawn, &s)
			}
		case len(s.Floats)+len(s.Ints) > 0:
			drawn = append(drawn, &s)
		}
	}
	return drawn
}

func newList(s *explain.Series) list {
	l := list{Name: s.Name, Caption: describe(s, len(s.Ints)+len(s.Floats))}
	if s.Ints != nil {
		l.IDs = formatIDs(s.Ints[:s.Length])
	} else {
		l.IDs = formatIDs(s.Floats[:s.Length])
	}
	return l
}

// formatIDs writes a long run of one number, as masks have, once with its length.
func formatIDs[T int64 | float32](ids []T) string {
	var words []string
	for len(ids) > 0 && len(words) < maxIDs {
		run := 1
		for run < len(ids) && ids[run] == ids[0] {
			run++
		}
		if run < longRun {
			words, ids = append(words, fmt.Sprint(ids[0])), ids[1:]
		} else {
			words, ids = append(words, fmt.Sprintf("%v×%d", ids[0], run)), ids[run:]
		}
	}
	if len(ids) > 0 {
		words = append(words, fmt.Sprintf("… and %d more", len(ids)))
	}
	return strings.Join(words, " ")
}

// addPictures draws the series. It computes spectrograms of the audio where no field is one. All on the timeline share one axis of time.
func (r *row) addPictures(drawn, audio []*explain.Series, room int) {
	var origins, computed []*explain.Series
	if !slices.ContainsFunc(drawn, func(s *explain.Series) bool { return s.Width >= leastSpectrumBins }) {
		for _, s := range audio {
			if frames := spectrogram(s); frames != nil {
				origins, computed = append(origins, s), append(computed, frames)
			}
		}
	}
	all := slices.Concat(computed, drawn)
	var seconds float64
	for _, s := range all {
		if s.Aligned {
			seconds = max(seconds, float64(s.Steps())/s.StepsPerSecond)
		}
	}
	for i, s := range all {
		steps := s.Steps()
		if s.Aligned {
			steps = max(steps, int(seconds*s.StepsPerSecond))
		}
		p := draw(s, steps, embedded(room)/len(all))
		if i < len(computed) {
			p.Caption, p.Y = "log-mel spectrogram, computed for this page", hertzTicks(origins[i].Rate)
		}
		r.Pictures = append(r.Pictures, p)
	}
}

// finalAudio returns the row's audio after all stages: as a field delivers it, or else as the features were made from it.
func finalAudio(fields, staged []explain.Series) (audio []*explain.Series) {
	for _, s := range slices.Concat(fields, staged) {
		known := slices.ContainsFunc(audio, func(other *explain.Series) bool { return other.Value == s.Value })
		if s.Kind == featurize.Audio && !s.Single && s.Rate > 0 && s.Length > 0 && !known {
			audio = append(audio, s.Unscaled())
		}
	}
	return audio
}

// addPlayers gives the room to the audio that the model gets first, and then to the stored audio that differs.
func (r *row) addPlayers(audio []*explain.Series, stored []explain.Series, room int) {
	add := func(name string, s *explain.Series, share int) {
		p := newPlayer(name, s, share)
		r.Players, room = append(r.Players, p), room-len(p.Source)
	}
	for i, s := range audio {
		add(s.Name+", as the model gets it", s, room/(len(audio)-i))
	}
	for _, s := range stored {
		same := func(other *explain.Series) bool {
			return other.Rate == s.Rate && slices.Equal(other.Floats[:other.Length], s.Floats)
		}
		if s.Rate > 0 && !slices.ContainsFunc(audio, same) {
			add(s.Name+", as stored", &s, room)
		}
	}
}
