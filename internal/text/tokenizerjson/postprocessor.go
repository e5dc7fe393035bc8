package tokenizerjson

import (
	"errors"
	"fmt"
)

// postProcessorSection holds the keys of every type of post-processor. They put special tokens around a text.
type postProcessorSection struct {
	Type     string                 `json:"type"`
	Sequence []postProcessorSection `json:"processors"`
	// BertProcessing and RobertaProcessing: each is a token and its id.
	First [2]any `json:"cls"`
	Last  [2]any `json:"sep"`
	// TemplateProcessing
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

// addTo fills in the ids that go before a text and those that go after it.
func (s *postProcessorSection) addTo(frame *[2][]int32, v *vocabulary) (err error) {
	add := func(side int, name, written any) {
		id := v.id(fmt.Sprint(name))
		if id == NoID || written != float64(id) {
			err = fmt.Errorf("the post_processor gives %q the id %v, but the vocabulary does not", fmt.Sprint(name), written)
		}
		frame[side] = append(frame[side], id)
	}
	switch {
	case s.Type == "ByteLevel": // It changes only offsets.
	case s.Type == "Sequence":
		for i := 0; i < len(s.Sequence) && err == nil; i++ {
			err = s.Sequence[i].addTo(frame, v)
		}
	case len(frame[0])+len(frame[1]) > 0:
		return unsupported("two post-processors that add tokens")
	case s.Type == "BertProcessing" || s.Type == "RobertaProcessing":
		add(0, s.First[0], s.First[1])
		add(1, s.Last[0], s.Last[1])
	case s.Type == "TemplateProcessing":
		if err := s.readTemplate(add); err != nil {
			return err
		}
	default:
		return unsupported("post_processor " + s.Type)
	}
	return err
}

func (s *postProcessorSection) readTemplate(add func(side int, name, id any)) error {
	texts := 0
	for _, piece := range s.Single {
		if piece.SpecialToken == nil {
			texts++
			continue
		}
		special, known := s.Special[piece.SpecialToken.ID]
		if !known || len(special.IDs) != len(special.Tokens) {
			return fmt.Errorf("the post_processor does not give the ids of %q", piece.SpecialToken.ID)
		}
		for i, name := range special.Tokens {
			add(min(texts, 1), name, special.IDs[i])
		}
	}
	if texts != 1 {
		return errors.New("the post_processor's template must hold the text once")
	}
	return nil
}
