package featurize

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/base/textfile"
	"github.com/speechfeed/speechfeed/internal/python"
	"github.com/speechfeed/speechfeed/internal/text"
)

// chatTemplateSource renders a template with Python's own Jinja2, since no port of it renders real templates alike.
//
//go:embed chat_template.py
var chatTemplateSource string

const (
	tokenizerConfigName = "tokenizer_config.json"
	defaultChatDate     = "2024-07-26"
)

var (
	// columnPattern matches {name}, and {{name}}, which stands for those characters. is_name in chat_template.py agrees with it.
	columnPattern = regexp.MustCompile(`\{\{[\pL_][\pL\pM\pN_.-]*\}\}|\{([\pL_][\pL\pM\pN_.-]*)\}`)
	// tokenVariablePattern matches the variables that a tokenizer's configuration gives a template.
	tokenVariablePattern = regexp.MustCompile(`\b\w+_token\b|\badditional_special_tokens\b`)
)

// bindTemplate binds the text that the template makes of each row when the data is indexed. See [renderedChat].
func (s *chat) bindTemplate(b *Binder) Slot {
	option, columns := "from", []string{s.From}
	var messages []any
	for _, message := range s.Messages {
		typed := strict.Typed(message).(map[string]any)
		if content := ""; message["content"] != nil && strict.Decode(message["content"], &content) == nil {
			typed["content"] = content // A content of 42 is still text.
		}
		messages = append(messages, typed)
	}
	if messages != nil {
		option, columns = "messages", slices.Compact(slices.Sorted(slices.Values(appendColumns(nil, messages))))
	}
	source := parseFile(b, "template", s.Template, s.templateIn)
	variables := s.tokenVariables(b, source)
	maps.Copy(variables, strict.Typed(s.With).(map[string]any))
	if s.Date == "" {
		s.Date = defaultChatDate
		if strings.Contains(source, "strftime_now") {
			b.Warn("the template asks for today's date, and gets %s so that every run has the same text: choose one with date", s.Date)
		}
	}
	_, err := time.Parse(time.DateOnly, s.Date)
	b.Require(err == nil, "date", "must be written as %q is, in quotes", defaultChatDate)
	if b.err != nil {
		return 0
	}
	render := python.Function{
		Call: "chat_template.py:render", Source: chatTemplateSource, Unreadable: "Unreadable",
		With: map[string]any{
			"names": append([]string{}, columns...), "messages": messages, "template": source, "variables": variables, "date": s.Date,
			"add_generation_prompt": s.AddGenerationPrompt, "guarded": s.model.Guarded(),
		},
	}
	return b.computedText(option, ComputedInput{Function: render, From: columns, TakesTexts: messages != nil})
}

// appendColumns appends the names in braces that the strings within a value have.
func appendColumns(names []string, value any) []string {
	switch value := value.(type) {
	case string:
		for _, match := range columnPattern.FindAllStringSubmatch(value, -1) {
			if match[1] != "" {
				names = append(names, match[1])
			}
		}
	case []any:
		for _, item := range value {
			names = appendColumns(names, item)
		}
	case map[string]any:
		for _, item := range value {
			names = appendColumns(names, item)
		}
	case strict.Ordered:
		for _, pair := range value {
			names = appendColumns(names, pair.Value)
		}
	}
	return names
}

// templateIn returns the template in a file: all of it, or the chat_template of one that is JSON.
func (s *chat) templateIn(data []byte) (string, error) {
	source, err := textfile.Decode(data)
	if err != nil || !strings.HasSuffix(strings.ToLower(s.Template), ".json") {
		return source, err
	}
	var config struct {
		Template any `json:"chat_template"`
	}
	if err := json.Unmarshal([]byte(source), &config); err != nil {
		return "", err
	}
	if source, isOne := config.Template.(string); isOne {
		return source, nil
	}
	listed, _ := config.Template.([]any)
	named := map[string]string{}
	for _, entry := range listed {
		entry, _ := entry.(map[string]any)
		named[fmt.Sprint(entry["name"])], _ = entry["template"].(string)
	}
	switch {
	case s.With["tools"] != nil && named["tool_use"] != "":
		return named["tool_use"], nil
	case named["default"] != "":
		return named["default"], nil
	}
	return "", errors.New("it has no chat_template, or none that is named default: name the model's chat_template.jinja")
}

// tokenVariables returns bos_token and the like from the configuration beside the template, which is read only if the template names one.
func (s *chat) tokenVariables(b *Binder, source string) map[string]any {
	wanted := slices.DeleteFunc(tokenVariablePattern.FindAllString(source, -1), func(name string) bool { return s.With[name] != nil })
	if b.err != nil || len(wanted) == 0 {
		return map[string]any{}
	}
	path := s.Template[:strings.LastIndex(s.Template, "/")+1] + tokenizerConfigName
	data, err := b.builder.ReadFile(path)
	var variables map[string]any
	if err == nil {
		variables, err = specialTokensIn(data)
	}
	b.Require(err == nil, "template", "it uses %s, which comes from %s, or from the option with: %v", wanted[0], path, err)
	if b.err != nil {
		return map[string]any{}
	}
	return variables
}

func specialTokensIn(data []byte) (map[string]any, error) {
	source, err := textfile.Decode(data)
	if err != nil {
		return nil, err
	}
	config := map[string]any{}
	if err := json.Unmarshal([]byte(source), &config); err != nil {
		return nil, err
	}
	if extra, named := config["extra_special_tokens"].(map[string]any); named {
		maps.Copy(config, extra)
	}
	variables := map[string]any{}
	for name, value := range config {
		if token, isToken := contentOf(value).(string); isToken && strings.HasSuffix(name, "_token") {
			variables[name] = token
		}
		if tokens, isList := value.([]any); isList && name == "additional_special_tokens" {
			for i := range tokens {
				tokens[i] = contentOf(tokens[i])
			}
			variables[name] = tokens
		}
	}
	return variables, nil
}

// contentOf unwraps a token that is written as an object.
func contentOf(token any) any {
	if object, isObject := token.(map[string]any); isObject {
		return object["content"]
	}
	return token
}

// A renderedChat is what chat_template.py has made of a row. Its places are in bytes of the text.
type renderedChat struct {
	text  string
	turns []assistantTurn
	// plain has the text that came from columns.
	plain []text.Range
}

// An assistantTurn is what the template has written for one message, behind the generation prompt.
// What it has put behind the message's own text starts at contentEnd, or later.
type assistantTurn struct{ start, contentEnd, end int32 }

// parse reads the function's result, and reuses the chat's memory.
func (c *renderedChat) parse(result string) {
	offsets, rendered, _ := strings.Cut(result, "\n")
	turns, plain, _ := strings.Cut(offsets, ";")
	next := func(list *string) int32 {
		word, rest, _ := strings.Cut(*list, " ")
		*list = rest
		offset, _ := strconv.ParseInt(word, 10, 32) // The function has spelled it.
		return int32(offset)
	}
	c.text, c.turns, c.plain = rendered, c.turns[:0], c.plain[:0]
	for turns != "" {
		c.turns = append(c.turns, assistantTurn{next(&turns), next(&turns), next(&turns)})
	}
	for plain != "" {
		c.plain = append(c.plain, text.Range{Start: next(&plain), End: next(&plain)})
	}
}
