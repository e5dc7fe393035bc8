package featurize

import "cmp"

// A ChatToken is one token of a chat, or all that take one placeholder's place.
type ChatToken struct {
	// Text is what it was made from, or its symbol if it is only a part of a character.
	Text string
	// Place is its position in the example, and ID the id there. Count is 1, except for a placeholder.
	Place, Count int
	ID           int64
	BearsLoss    bool
	// Source is the input that a placeholder stands for, and Item its place there if that is a list. Other tokens have no name.
	Source Column
	Item   int
}

// ChatTokens describes, for people, each chat of a row that has been applied.
func (p *Pipeline) ChatTokens(r *Row) (chats [][]ChatToken, err error) {
	for _, s := range p.chats {
		located, unlocated := s.chat.locate(r)
		parts, unshaped := s.shape(r)
		if err := cmp.Or(unlocated, unshaped); err != nil {
			return nil, err
		}
		var described []ChatToken
		describe := func(text string, place, count int) *ChatToken {
			token := ChatToken{Text: text, Place: place, Count: count}
			if count > 0 {
				token.ID, token.BearsLoss = s.tokens.In(r).Ints[place], s.labels.In(r).Ints[place+count-1] != ignoredLabel
			}
			described = append(described, token)
			return &described[len(described)-1]
		}
		for _, part := range parts {
			if e := part.expansion; e != nil {
				token := describe(e.placeholder, part.start, part.tokens)
				token.Source, token.Item = e.origin, part.nth
				continue
			}
			for k := range part.tokens {
				describe(s.chat.spell(located, part.drafted+k), part.start+k, 1)
			}
		}
		chats = append(chats, described)
	}
	return chats, nil
}

// spell returns the text of the chat's ith token or, where that is not its own, its symbol.
func (s *chat) spell(c *chatScratch, i int) string {
	token := c.tokens[i]
	if token.Start == token.End || i > 0 && c.tokens[i-1].End > token.Start || i+1 < len(c.tokens) && c.tokens[i+1].Start < token.End {
		return s.model.Symbol(token.ID)
	}
	return c.text[token.Start:token.End]
}
