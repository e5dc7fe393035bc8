package page

import (
	"fmt"
	"strings"

	"github.com/speechfeed/speechfeed/internal/base/plural"
	"github.com/speechfeed/speechfeed/internal/maker"
	"github.com/speechfeed/speechfeed/pkg/featurize"
)

// maxChatTokens bounds those that a page shows of one chat. A placeholder counts once.
const maxChatTokens = 8192

// A chat shows each of a row's tokens with its label, and each placeholder with what it stands for.
type chat struct {
	Tokens  []chatToken
	Caption string
}

type chatToken struct {
	Text, Class, Title string
	// Source says how many tokens a placeholder has become, and for which value.
	Source   string
	EndsLine bool
}

func (r *row) addChats(chats [][]featurize.ChatToken) {
	for _, tokens := range chats {
		var c chat
		var all, bearing int
		for i, token := range tokens {
			all += token.Count
			if token.BearsLoss {
				bearing += token.Count
			}
			if i < maxChatTokens {
				c.Tokens = append(c.Tokens, newChatToken(token))
			}
		}
		c.Caption = fmt.Sprintf("%s, with loss on the %d that are underlined", plural.Count(all, "token"), bearing)
		if len(tokens) > maxChatTokens {
			c.Caption += fmt.Sprintf("; only the first %d are shown", tokens[maxChatTokens].Place)
		}
		r.Chats = append(r.Chats, c)
	}
}

func newChatToken(token featurize.ChatToken) chatToken {
	shown := chatToken{Text: strings.ReplaceAll(token.Text, "\n", "↵"), Class: "token", EndsLine: strings.HasSuffix(token.Text, "\n")}
	label := "-100"
	if token.BearsLoss {
		shown.Class, label = "token loss", fmt.Sprint(token.ID)
	}
	shown.Title = fmt.Sprintf("place %d, id %d, label %s", token.Place, token.ID, label)
	if source := token.Source; source.Name != "" {
		source.Channels = false // A placeholder stands for them all.
		shown.Class += " placeholder"
		shown.Source = fmt.Sprintf("×%d %s", token.Count, maker.PartName(source, token.Item, 0))
	}
	return shown
}
