package recipe

import (
	"maps"
	"strings"

	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/recipe/omegaconf"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
	"github.com/speechfeed/speechfeed/internal/text"
)

const (
	// nemoLanguage is the column that chooses a row's tokenizer. Entries fill it from different fields.
	nemoLanguage = "tokenizer_language"
	// canarySpecials names the tokenizer that holds the pieces of Canary's prompt.
	canarySpecials = "spl_tokens"
	canaryPad      = "<pad>"
)

// A languageModel is one of the tokenizers of an aggregate.
type languageModel struct {
	language, path string
	keys           *omegaconf.Node
}

// addTokens gives a model without a tokenizer no tokens.
func (t *nemoTranslation) addTokens() {
	prompts := t.promptFormat()
	t.hasPrompts = prompts != nil
	tokenizer := t.model.Get("tokenizer")
	refuseCustomTokenizer(tokenizer.Get("custom_tokenizer"))
	t.hasLanguages = strings.EqualFold(tokenizer.Get("type").Text(), "agg")
	var pad int64
	switch {
	case t.hasLanguages:
		models := languageModels(tokenizer.Get("langs"))
		var files []any
		for _, model := range models {
			files = append(files, options{model.language: model.path})
		}
		t.Text = options{"tokenizers": files, "language_from": nemoLanguage, "allow_unknown": true}
		if t.hasPrompts {
			pad = t.padOf(models, prompts)
		}
	case t.hasPrompts:
		prompts.Failf("canary2 needs a tokenizer of the type agg, with %s among its langs", canarySpecials)
	case tokenizer.IsSet():
		t.Text = options{"tokenizer": sentencePiecePath(tokenizer), "allow_unknown": true}
	default:
		return
	}
	t.Collate = append(t.Collate, paddedWithLengths(job.TokensValue, "token_lengths", pad)...)
	if t.hasPrompts && t.hasLanguages {
		for _, part := range []string{"prompt", "transcript"} {
			with := maps.Clone(t.Text)
			with["canary2"], with["to"] = part, part
			addStage(t.Job, "tokenize", with)
			t.Collate = append(t.Collate, paddedWithLengths(part, part+"_lengths", pad)...)
		}
		t.Text["canary2"] = "all"
	}
}

// promptFormat returns the section's key or else the model's, or nil if neither asks for prompts.
func (t *nemoTranslation) promptFormat() *omegaconf.Node {
	for _, keys := range []*omegaconf.Node{t.section, t.model} {
		format := keys.Get("prompt_format")
		if !format.IsSet() || isFalse(format) {
			continue
		}
		if format.Text() != "canary2" {
			format.Failf("the prompt format %q is not supported, only canary2", format.Text())
		}
		return format
	}
	return nil
}

func refuseCustomTokenizer(custom *omegaconf.Node) {
	if custom.IsEmpty() || isFalse(custom) {
		return
	}
	if custom.IsMap() {
		custom = custom.Get("_target_")
	}
	if class := custom.Text(); !strings.HasSuffix("."+class, ".CanaryTokenizer") {
		custom.Failf("the custom tokenizer %q is not supported, only CanaryTokenizer", class)
	}
}

func languageModels(langs *omegaconf.Node) (models []languageModel) {
	for _, language := range langs.Keys() {
		if keys := langs.Get(language); keys.IsSet() {
			models = append(models, languageModel{language, sentencePiecePath(keys), keys})
		}
	}
	if models == nil {
		langs.Failf("the type agg needs a tokenizer for each language, as in en: {type: bpe, dir: FOLDER}")
	}
	return models
}

func sentencePiecePath(tokenizer *omegaconf.Node) string {
	if kind := tokenizer.Get("type"); kind.IsSet() && !strings.EqualFold(kind.Text(), "bpe") {
		kind.Failf("the type %q is not supported: use bpe, or an agg of those", kind.Text())
	}
	if path := tokenizer.Get("model_path").Text(); path != "" {
		// The config of an unpacked .nemo archive marks the archive's own files so.
		return strings.TrimPrefix(path, "nemo:")
	}
	folder := tokenizer.Get("dir").Text()
	if folder == "" {
		tokenizer.Failf("name the folder of tokenizer.model with dir, or the file with model_path")
	}
	return strings.TrimSuffix(folder, "/") + "/tokenizer.model"
}

// padOf returns the id that Canary pads with, which follows those of all earlier tokenizers.
func (t *nemoTranslation) padOf(models []languageModel, prompts *omegaconf.Node) (offset int64) {
	for _, model := range models {
		encoder, err := t.openEncoder(model.path)
		if err != nil {
			model.keys.Fail(err)
			return 0
		}
		if model.language == canarySpecials {
			id, known := encoder.ID(canaryPad)
			if !known {
				model.keys.Failf("%s has no %s: name the tokenizers of a Canary 2 model", model.path, canaryPad)
			}
			return offset + id
		}
		offset += int64(encoder.VocabularySize())
	}
	prompts.Failf("canary2 needs %s among the tokenizer's langs", canarySpecials)
	return 0
}

func (t *nemoTranslation) openEncoder(path string) (*text.Encoder, error) {
	data, err := t.read(pathname.Resolve(t.Root, path))
	if err != nil {
		return nil, err
	}
	model, err := text.ParseModel(data)
	if err != nil {
		return nil, err
	}
	return text.NewEncoder(text.Options{Model: model, Units: text.Pieces})
}
