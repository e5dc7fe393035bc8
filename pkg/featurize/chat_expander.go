package featurize

import (
	"errors"
	"fmt"
	"slices"

	"github.com/speechfeed/speechfeed/internal/base/formula"
	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/text"
)

// maxChatTokens bounds what a worker allocates for one chat.
const maxChatTokens = 1 << 24

var errChatTooLong = &Unusable{Reason: fmt.Sprintf("over the limit of %d tokens in a chat", maxChatTokens)}

// An expansion says what takes a placeholder's place: the placeholder itself so many times, or stored tokens.
type expansion struct {
	// From names the audio or the frames that the placeholder stands for. In a list, the k-th is that of the k-th placeholder.
	From string `yaml:"from"`
	// Count says how often the placeholder is repeated, as a formula of `n`, the value's length after all stages.
	Count string `yaml:"count"`
	// IDs names stored tokens that take the placeholder's place, in place of `from` and `count`.
	IDs string `yaml:"ids"`
	// Offset is added to each of the `ids`.
	Offset int64 `yaml:"offset"`

	placeholder string
	id          int64
	// count is nil for stored tokens.
	count *formula.Formula
	value Slot
	// origin is the input that the value is made from, and tells how many items that will have before any stage has run.
	origin     Column
	originSlot Slot
}

func (e *expansion) check(placeholder string, model *text.Model) (err error) {
	const maxOffset = 1 << 31
	var isAdded bool
	e.placeholder = placeholder
	e.id, isAdded = model.Guard(placeholder)
	switch {
	case !isAdded:
		return errors.New("it is none of the tokenizer's added tokens: add it to the tokenizer, or choose one that the model has to spare")
	case e.IDs != "" && e.From == "" && e.Count == "":
		if e.Offset < -maxOffset || e.Offset > maxOffset {
			return strict.Errorf("offset", "must be from %d to %d", -maxOffset, maxOffset)
		}
		return nil
	case e.IDs != "" || e.Offset != 0 || e.From == "" || e.Count == "":
		return errors.New(`write either {from: audio, count: "n // 640"} or {ids: codes, offset: 0}`)
	}
	e.count, err = formula.Parse(e.Count)
	return strict.At(err, "count")
}

func (e *expansion) bind(b *Binder) {
	if e.count == nil {
		e.value = b.Read("expand", e.IDs, Integers)
	} else {
		e.value = b.Read("expand", e.From, Audio, Frames, Integers)
		b.step.measures = append(b.step.measures, e.value)
	}
	if b.err == nil {
		e.originSlot = b.pipeline.originOf(e.value)
		e.origin = b.info(e.originSlot).Column
	}
}

// originOf follows a value back to the one that no stage has made from another.
func (p *Pipeline) originOf(value Slot) Slot {
	for _, s := range slices.Backward(p.steps) {
		switch {
		case !slices.Contains(s.writes, value) || slices.Contains(s.reads, value):
		case p.values[value].List:
			value = s.lists[0]
		case len(s.reads) > 0 && !p.values[value].supplied:
			value = s.reads[0]
		}
	}
	return value
}

// valuesIn counts those that a row has for the placeholder.
func (e *expansion) valuesIn(r *Row) int {
	if e.origin.List {
		return len(e.originSlot.In(r).Items)
	}
	return 1
}

// nth returns the value of a row's nth such placeholder, and how many tokens take its place.
func (e *expansion) nth(r *Row, nth int) (value *Value, tokens int, err error) {
	value = e.value.In(r)
	if e.origin.List {
		value = &value.Items[nth]
	}
	if e.count == nil {
		if value.Width > 1 {
			return nil, 0, fmt.Errorf("%s has %d ids at each step, but a chat takes one: store them in the order that the model reads them", e.IDs, value.Width)
		}
		return value, value.Length, nil
	}
	tokens, err = e.count.Of(value.Length)
	if tokens < 0 {
		err = fmt.Errorf("the count %q is %d for n = %d: put it in max(0, ...), or leave such rows out with a filter", e.Count, tokens, value.Length)
	}
	return value, tokens, err
}

// A chatExpander is the part of a chat that reads lengths. It turns the draft into tokens and labels.
type chatExpander struct {
	chat *chat
	// counted holds the labels that bear loss.
	tokens, labels, counted Slot
	// hidesFirst is set in packs, where the example before would have to predict the first label.
	hidesFirst bool
	classes    int
}

func (s *chatExpander) Setup(b *Binder) {
	c := s.chat
	b.Read("to", c.To+".runs", Integers)
	b.Read("to", c.To+".draft", Integers)
	b.TakesChannels()
	b.step.takesLists = true
	s.classes = c.model.Size()
	for _, e := range c.expansions {
		e.bind(b)
		if e.count == nil {
			s.classes = 0
		}
	}
	s.tokens, s.labels = b.Write(c.To, Integers), b.Write(c.Labels, Integers)
	s.hidesFirst = b.pipeline.packing != Packing{} && c.To == tokensValue
	b.vocabulary(s.tokens, s.classes)
	s.counted = b.writeCounted(s.tokens)
	b.Offer(s.labels)
	if c.To != tokensValue {
		b.Offer(s.tokens)
	}
	b.pipeline.chats = append(b.pipeline.chats, s)
}

// A chatPart is one of a draft's runs, once it is expanded.
type chatPart struct {
	tokenRun
	// start and tokens tell its place among the chat's tokens, and drafted its start in the draft.
	start, tokens, drafted int
	// These are set for a placeholder, which is the nth of its kind.
	expansion *expansion
	value     *Value
	nth       int
}

// expanderScratch holds the parts of the chat that a row has last expanded.
type expanderScratch struct {
	parts []chatPart
	seen  []int
}

// shape gives the values their shapes, from nothing but the runs and the lengths of the placeholders' values.
func (s *chatExpander) shape(r *Row) (parts []chatPart, err error) {
	scratch, runs := ScratchOf[expanderScratch](r), s.chat.runs.In(r)
	parts, scratch.seen = scratch.parts[:0], resize(scratch.seen, len(s.chat.expansions))
	clear(scratch.seen)
	var tokens, drafted, counted int
	for _, number := range runs.Ints[:runs.Length] {
		run := tokenRun(number)
		part := chatPart{tokenRun: run, start: tokens, tokens: run.number(), drafted: drafted}
		if run.isPlaceholder() {
			part.expansion, part.nth = s.chat.expansions[run.number()], scratch.seen[run.number()]
			scratch.seen[run.number()]++
			drafted++
			if part.value, part.tokens, err = part.expansion.nth(r, part.nth); err != nil {
				return nil, err
			}
		} else {
			drafted += part.tokens
		}
		if part.tokens > maxChatTokens-tokens {
			return nil, errChatTooLong
		}
		if run.labelled() {
			counted += part.tokens
			if s.hidesFirst && tokens == 0 && part.tokens > 0 {
				counted--
			}
		}
		parts, tokens = append(parts, part), tokens+part.tokens
	}
	scratch.parts = parts
	s.tokens.In(r).Shape = Shape{Length: tokens, Width: 1, Classes: s.classes}
	s.labels.In(r).Shape, s.counted.In(r).Shape = Shape{Length: tokens, Width: 1}, Shape{Length: counted, Width: 1}
	return parts, nil
}

func (s *chatExpander) Predict(r *Row, _ Draws) error {
	_, err := s.shape(r)
	return err
}

func (s *chatExpander) Apply(r *Row, _ Draws) error {
	parts, err := s.shape(r)
	if err != nil {
		return err
	}
	draft, tokens, labels, counted := s.chat.draft.In(r).Ints, s.tokens.In(r).SizeInts(), s.labels.In(r).SizeInts(), s.counted.In(r).SizeInts()[:0]
	for _, part := range parts {
		for k := range part.tokens {
			place := part.start + k
			switch e := part.expansion; {
			case e == nil:
				tokens[place] = draft[part.drafted+k]
			case e.count != nil:
				tokens[place] = e.id
			default:
				tokens[place] = part.value.Ints[k] + e.Offset
			}
			labels[place] = ignoredLabel
			if part.labelled() && (place > 0 || !s.hidesFirst) {
				counted = append(counted, tokens[place])
				if !r.Invalid {
					labels[place] = tokens[place]
				}
			}
		}
	}
	return nil
}

// Chat returns the index of the tokens of the job's first chat.
func (p *Pipeline) Chat() (tokens int, found bool) {
	if len(p.chats) == 0 {
		return 0, false
	}
	return int(p.chats[0].tokens), true
}

// labelledBy returns the chat whose labels a value holds, or nil.
func (p *Pipeline) labelledBy(value Slot) *chatExpander {
	if i := slices.IndexFunc(p.chats, func(s *chatExpander) bool { return s.labels == value }); i >= 0 {
		return p.chats[i]
	}
	return nil
}
