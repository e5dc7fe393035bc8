package featurize

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/speechfeed/speechfeed/internal/base/plural"
	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/text"
)

// chat renders a model's chat template, and makes tokens and the labels of the assistant's turns. It needs Python with Jinja2.
type chat struct {
	// From names a column of the type `chat`. The default is `messages`.
	From string `yaml:"from"`
	// Messages builds the chat from columns, in place of `from`. `{name}` in a string is that column's text, which never becomes a special token.
	Messages []map[string]any `yaml:"messages"`
	// Tokenizer is the model's tokenizer.json.
	Tokenizer string `yaml:"tokenizer" required:"true"`
	// Template is the model's chat_template.jinja, or a JSON file with a `chat_template`, such as its tokenizer_config.json.
	Template string `yaml:"template" required:"true"`
	// Expand says, for each placeholder token, what takes its place.
	Expand map[string]*expansion `yaml:"expand"`
	// With gives the template further variables, such as `enable_thinking` or `tools`.
	With map[string]any `yaml:"with"`
	// AddGenerationPrompt ends the chat with the prompt for an answer, as generating needs.
	AddGenerationPrompt bool `yaml:"add_generation_prompt"`
	// Date is the day that the template's `strftime_now` tells. The default is 2024-07-26.
	Date string `yaml:"date"`
	// To names the ids.
	To string `yaml:"to"`
	// Labels names the labels.
	Labels string `yaml:"labels"`

	model *text.Model
	// expansions are those of Expand, in the order of their placeholders' names.
	expansions []*expansion
	// The stage itself reads only text, so a plan runs it once. It makes the draft, which has one
	// id for each placeholder, and the draft's runs. A [chatExpander] makes the rest in each epoch.
	rendered, draft, runs Slot
}

func defaultChat() Stage { return &chat{To: tokensValue, Labels: "labels"} }

func (s *chat) Setup(b *Binder) {
	s.checkMessages(b)
	b.Require(s.To != s.Labels, "labels", "would hide the ids: give it another name than %q", s.To)
	s.model = parseFile(b, "tokenizer", s.Tokenizer, text.ParseModel)
	if b.err != nil || !b.Require(s.model.CanLocate(), "tokenizer", "is a SentencePiece model: name the model's tokenizer.json") {
		return
	}
	for _, placeholder := range slices.Sorted(maps.Keys(s.Expand)) {
		e := cmp.Or(s.Expand[placeholder], new(expansion))
		b.Check("expand", strict.At(e.check(placeholder, s.model), placeholder))
		s.expansions = append(s.expansions, e)
	}
	s.rendered, b.step.splitsText = s.bindTemplate(b), true
	s.draft, s.runs = b.Write(s.To+".draft", Integers), b.Write(s.To+".runs", Integers)
	b.info(s.runs).summary = true
	b.finishLater(&chatExpander{chat: s}, s.To, s.Labels)
}

func (s *chat) checkMessages(b *Binder) {
	if s.Messages == nil {
		s.From = cmp.Or(s.From, "messages")
		return
	}
	b.Require(s.From == "", "messages", "builds the chat, and from names one that is stored: keep one of them")
	b.Require(len(s.Messages) > 0, "messages", "list at least one")
	for i, written := range s.Messages {
		message := strict.Typed(written).(map[string]any)
		_, hasRole := message["role"].(string)
		_, isMap := message["content"].(map[string]any)
		_, isOrdered := message["content"].(strict.Ordered)
		b.Require(hasRole && len(message) > 1, "messages", "message %d needs a role and a content", i+1)
		b.Require(!isMap && !isOrdered, "messages", `the content of message %d must be a string or a list of parts: put a column in quotes, as in "{text}"`, i+1)
	}
}

// A tokenRun is a stretch of a chat's draft: tokens of text that are all labelled or all not, or else one placeholder.
// It fits in 32 bits, since a plan keeps those of every row.
type tokenRun int64

const (
	labelledRun    tokenRun = 1
	placeholderRun tokenRun = 2
	// runUnit times the number of tokens, or of the placeholder's expansion, is the rest of a run.
	runUnit tokenRun = 4
)

func (r tokenRun) labelled() bool      { return r&labelledRun != 0 }
func (r tokenRun) isPlaceholder() bool { return r&placeholderRun != 0 }
func (r tokenRun) number() int         { return int(r / runUnit) }

// chatScratch holds the chat that a row has last tokenized.
type chatScratch struct {
	renderedChat
	tokens   []text.LocatedToken
	labelled []bool
}

// Predict has to encode: nothing less tells the length.
func (s *chat) Predict(r *Row, draw Draws) error { return s.Apply(r, draw) }

func (s *chat) Apply(r *Row, _ Draws) error {
	located, err := s.locate(r)
	if err != nil {
		return err
	}
	draft, runs := s.draft.In(r), s.runs.In(r)
	draft.Ints, runs.Ints = draft.Ints[:0], runs.Ints[:0]
	for i, token := range located.tokens {
		draft.Ints = append(draft.Ints, int64(token.ID))
		var kind tokenRun
		if located.labelled[i] {
			kind = labelledRun
		}
		expanded := slices.IndexFunc(s.expansions, func(e *expansion) bool { return e.id == int64(token.ID) })
		switch last := len(runs.Ints) - 1; {
		case expanded >= 0:
			runs.Ints = append(runs.Ints, int64(kind+placeholderRun+tokenRun(expanded)*runUnit))
		case last >= 0 && tokenRun(runs.Ints[last])%runUnit == kind:
			runs.Ints[last] += int64(runUnit)
		default:
			runs.Ints = append(runs.Ints, int64(kind+runUnit))
		}
	}
	draft.Shape, runs.Shape = Shape{Length: len(draft.Ints), Width: 1}, Shape{Length: len(runs.Ints), Width: 1}
	return s.checkPlaceholders(r, draft.Ints)
}

// locate tokenizes a row's chat, and finds the tokens that are labelled.
func (s *chat) locate(r *Row) (c *chatScratch, err error) {
	c = ScratchOf[chatScratch](r)
	c.parse(s.rendered.In(r).Text)
	if c.tokens, err = s.model.Locate(c.tokens[:0], c.text, c.plain); err != nil {
		return nil, err
	}
	c.labelled = resize(c.labelled, len(c.tokens))
	clear(c.labelled)
	first := 0
	for _, turn := range c.turns {
		for first < len(c.tokens) && c.tokens[first].End <= turn.start {
			first++
		}
		for i := range s.labelledIn(c.text, c.tokens[first:], turn) {
			c.labelled[first+i] = true
		}
	}
	return c, nil
}

// labelledIn counts the labelled ones among tokens that start with a turn's first. They end with
// the last special token that the template has written behind the message, or else with the turn.
func (s *chat) labelledIn(rendered string, tokens []text.LocatedToken, turn assistantTurn) int {
	var count, throughSpecial int
	for ; count < len(tokens) && tokens[count].Start < turn.end; count++ {
		token := tokens[count]
		// The next turn's first token may reach back over this one's last spaces.
		if token.End > turn.contentEnd && s.model.IsSpecial(token.ID) && strings.TrimSpace(rendered[token.Start:min(token.End, turn.end)]) != "" {
			throughSpecial = count + 1
		}
	}
	return cmp.Or(throughSpecial, count)
}

// checkPlaceholders refuses a row that has more or fewer of a placeholder than values for it.
func (s *chat) checkPlaceholders(r *Row, draft []int64) error {
	for _, e := range s.expansions {
		placeholders := 0
		for _, id := range draft {
			if id == e.id {
				placeholders++
			}
		}
		if values := e.valuesIn(r); placeholders != values {
			return &Unreadable{fmt.Sprintf("its chat has %s %s, but it has %s in %s",
				plural.Count(placeholders, "placeholder"), e.placeholder, plural.Count(values, "value"), e.origin.Name)}
		}
	}
	return nil
}
