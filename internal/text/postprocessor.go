package text

import (
	"errors"
	"fmt"
)

// A postProcessor is the part of a tokenizer.json that puts special tokens around a text.
type postProcessor struct {
	Type string `json:"type"`
	// First and Last, each a token and its id, belong to RobertaProcessing.
	First [2]any `json:"cls"`
	Last  [2]any `json:"sep"`
	// Single and Special belong to TemplateProcessing.
	Single []struct {
		SpecialToken *struct {
			ID string `json:"id"`
		}
	} `json:"single"`
	Special map[string]struct {
		IDs    []float64 `json:"ids"`
		Tokens []string  `json:"tokens"`
	} `json:"special_tokens"`
}

// knownPostProcessors holds ByteLevel, which changes only offsets.
var knownPostProcessors = []string{"ByteLevel", "RobertaProcessing", "TemplateProcessing"}

// frame returns the tokens that go before and after a text.
func (p *postProcessor) frame(vocabulary *Table) (frame [2][]token, err error) {
	add := func(side int, name, id any) {
		t := token{symbol: fmt.Sprint(name)}
		if t.id = vocabulary.id(t.symbol); t.id == noID || id != float64(t.id) {
			err = fmt.Errorf("the post_processor gives %q the id %v, but the vocabulary does not", t.symbol, id)
		}
		frame[side] = append(frame[side], t)
	}
	switch {
	case p == nil:
	case p.Type == "RobertaProcessing":
		add(0, p.First[0], p.First[1])
		add(1, p.Last[0], p.Last[1])
	case p.Type == "TemplateProcessing":
		texts := 0
		for _, piece := range p.Single {
			if piece.SpecialToken == nil {
				texts++
				continue
			}
			special, known := p.Special[piece.SpecialToken.ID]
			if !known || len(special.IDs) != len(special.Tokens) {
				return frame, fmt.Errorf("the post_processor does not give the ids of %q", piece.SpecialToken.ID)
			}
			for i, name := range special.Tokens {
				add(min(texts, 1), name, special.IDs[i])
			}
		}
		if texts != 1 {
			return frame, errors.New("the post_processor's template must hold the text once")
		}
	}
	return frame, err
}
