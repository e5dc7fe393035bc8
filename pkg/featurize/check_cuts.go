package featurize

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// checkCuts refuses to deliver the words of a whole utterance beside a part of it.
func (c *Collator) checkCuts() error {
	p := c.pipeline
	refusal := func(cutter, cut string, transcript *field, mend string) error {
		return fmt.Errorf("%s cuts the %s, but not its text, which the field %s delivers whole: %s; "+
			"or, if that text holds for any part, give it keep_text: true", cutter, cut, transcript.Name, mend)
	}
	own := c.transcripts(p.inputSlots())
	for _, s := range p.steps {
		if s.cut == nil || c.fieldOf(p.reached(s, nil)) == nil {
			continue
		}
		transcripts := c.partnersTranscripts(s.writes)
		if !s.cut.leavesOwnSpeech || p.isSpokenOf(p.reached(s, nil)) {
			transcripts = append(transcripts, own...)
		}
		transcript := c.fieldOf(transcripts)
		if transcript == nil {
			continue
		}
		err := refusal("the stage "+s.name, p.values[s.reads[0]].Name, transcript, s.cut.mend)
		if !s.cut.onlyLongRows {
			return err
		}
		s.cut.refusal = err
	}
	for _, f := range c.tensors {
		if f.Take != Cropped || f.KeepText {
			continue
		}
		transcripts := append(c.partnersTranscripts([]Slot{f.value}), own...)
		isOther := func(other field) bool { return other.value != f.value }
		switch transcript := c.fieldOf(transcripts); {
		case transcript == nil:
		case !slices.Contains(transcripts, f.value):
			return refusal("take: cropped in the field "+f.Name, p.values[f.value].Name, transcript, "pad it")
		case slices.ContainsFunc(c.tensors, isOther):
			return fmt.Errorf("take: cropped in the field %s cuts the whole transcript, which then no longer fits the other fields: "+
				"pad it, or give it keep_text: true", f.Name)
		}
	}
	return nil
}

// isSpokenOf reports whether the row's text may describe one of the values although it is off the
// timeline: a list, whose items cannot be on it, or what a chat's placeholder stands for.
func (p *Pipeline) isSpokenOf(values []Slot) bool {
	for _, expander := range p.chats {
		if slices.ContainsFunc(expander.chat.expansions, func(e *expansion) bool { return slices.Contains(values, e.value) }) {
			return true
		}
	}
	return slices.ContainsFunc(values, func(value Slot) bool { return p.values[value].List })
}

// checkCrops refuses to crop some of the timeline, and deliver another column of it whole.
func (c *Collator) checkCrops() error {
	for _, f := range c.tensors {
		value := c.pipeline.values[f.value]
		isWhole := f.Take == Padded && value.aligned && !c.takes(f.value, Cropped)
		if isWhole && c.cropped.members != nil && value.Name != audioValue && (value.supplied || value.offered) {
			return fmt.Errorf("the field %s is padded, but %s, with which it shares the timeline, is cropped: give both take: cropped, or cut with the stage chunk",
				f.Name, c.pipeline.values[c.cropped.members[0].Slot].Name)
		}
	}
	return nil
}

// transcripts returns the values that tell what is said in a whole utterance: those of its columns that
// are named so, those that a stage splits into words or less, and what is made from them, bar labels.
func (c *Collator) transcripts(columns []PartnerValue) []Slot {
	p := c.pipeline
	makesLabel := func(s *step) bool { return s.makesLabel }
	var sources []Slot
	for _, column := range columns {
		if column.Input == NoColumn {
			continue
		}
		input, versions := p.values[column.Input], spread([]Slot{Slot(column.Value)}, p.steps, makesLabel)
		split := slices.ContainsFunc(p.steps, func(s *step) bool { return s.splitsText && slices.Contains(versions, s.reads[0]) })
		named := slices.Contains(c.transcriptNames, input.Name) || NamesTranscript(input.Name)
		// Labels on the timeline follow a cut.
		if input.Kind != Audio && (split || named && (input.Kind == Text || input.Kind == Integers && !input.aligned)) {
			sources = append(sources, Slot(column.Value))
		}
	}
	return spread(sources, p.steps, makesLabel)
}

// partnersTranscripts returns those of the partners whose audio is in one of the values.
func (c *Collator) partnersTranscripts(values []Slot) (transcripts []Slot) {
	for _, drawn := range c.pipeline.partners {
		heard := spread([]Slot{drawn.audio}, c.pipeline.steps, nil)
		if slices.ContainsFunc(values, func(value Slot) bool { return slices.Contains(heard, value) }) {
			transcripts = append(transcripts, c.transcripts(drawn.needs.Values)...)
		}
	}
	return transcripts
}

// inputSlots describes the row's own columns as a partner's are.
func (p *Pipeline) inputSlots() (columns []PartnerValue) {
	for i := range p.inputs {
		columns = append(columns, PartnerValue{Value: i, Input: i})
	}
	return columns
}

var (
	wordPattern     = regexp.MustCompile(`[A-Z]?[a-z]+|[A-Z]+`)
	transcriptWords = strings.Fields("text txt texts sentence transcript transcripts transcription translation wrd words " +
		"phn phones phonemes tokens token subtitle lyrics")
	// attributeWords end the name of a fact about a transcript, as in sentence_id.
	attributeWords = strings.Fields("id index number count len length domain type source lang language path file")
)

// NamesTranscript judges a column by the words of its name, such as normalized_text. One such as num_words only counts.
func NamesTranscript(name string) bool {
	words := wordPattern.FindAllString(name, -1)
	for i, word := range words {
		words[i] = strings.ToLower(word)
	}
	isTranscript := func(word string) bool { return slices.Contains(transcriptWords, word) }
	return slices.ContainsFunc(words, isTranscript) && words[0] != "n" && words[0] != "num" && !slices.Contains(attributeWords, words[len(words)-1])
}
