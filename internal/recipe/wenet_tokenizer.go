package recipe

import (
	"errors"

	"github.com/speechfeed/speechfeed/internal/base/strict"
)

type wenetTokenizer struct {
	strict.OpenEnded
	// SymbolTable is the file of symbols and their ids, which `char`, `bpe` and `paraformer` need.
	SymbolTable string `yaml:"symbol_table_path"`
	// NonLangSymbols is a file of symbols, such as `[NOISE]`, that stay whole under `char` and `bpe`.
	NonLangSymbols string `yaml:"non_lang_syms_path"`
	// SplitWithSpace has `char` split at spaces, and not into characters.
	SplitWithSpace bool `yaml:"split_with_space"`
	// BPEModel is the SentencePiece model of `bpe`. For `whisper` it names the model's tokenizer.json, and WeNet ignores it.
	BPEModel string `yaml:"bpe_path"`
	// Lexicon is the file of words and their pieces, which `paraformer` needs.
	Lexicon string `yaml:"seg_dict_path"`
	// Model is the model of `sentencepiece`.
	Model string `yaml:"model_path"`
	// Multilingual is false for Whisper's English-only models. `whisper` needs it.
	Multilingual *bool `yaml:"is_multilingual"`
	// Languages is 100 from Whisper's large-v3 on, and else 99. `whisper` needs it.
	Languages int `yaml:"num_languages"`
}

func missingKey(key string) error { return errors.New("the key " + key + " is missing") }

// options returns the job's `text` for one of WeNet's tokenizers.
func (c wenetTokenizer) options(tokenizer string) (options, error) {
	switch {
	case tokenizer == "whisper":
		return c.whisperOptions()
	case tokenizer == "sentencepiece" && c.Model == "":
		return nil, missingKey("model_path")
	case tokenizer == "sentencepiece":
		return options{"tokenizer": c.Model, "legacy_ties": true, "allow_unknown": true}, nil
	case c.SymbolTable == "":
		return nil, missingKey("symbol_table_path")
	case tokenizer == "paraformer" && c.Lexicon == "":
		return nil, missingKey("seg_dict_path")
	case tokenizer == "paraformer":
		return options{"lexicon": c.Lexicon, "cjk_apart": true, "table": c.SymbolTable, "allow_unknown": true}, nil
	}
	return c.charOrBPEOptions(tokenizer == "bpe")
}

func (c wenetTokenizer) charOrBPEOptions(bpe bool) (options, error) {
	text := options{"normalize": []string{"trim"}, "table": c.SymbolTable, "allow_unknown": true}
	if bpe || c.NonLangSymbols != "" {
		text["normalize"] = []string{"trim", "upper"}
	}
	if c.NonLangSymbols != "" {
		text["special"] = c.NonLangSymbols
	}
	switch {
	case bpe && c.BPEModel == "":
		return nil, missingKey("bpe_path")
	case bpe:
		text["tokenizer"], text["cjk_apart"], text["legacy_ties"] = c.BPEModel, true, true
	case c.SplitWithSpace:
		text["separator"] = " "
	default:
		text["space"] = "▁"
	}
	return text, nil
}

// whisperOptions gives the bare text's ids, since WeNet's model adds the prompt itself. WeNet takes its vocabulary from
// a Python package, so the job needs a file of its own, whose size tells whether it is that of the same model.
func (c wenetTokenizer) whisperOptions() (options, error) {
	const englishOnlyPieces, specialTokens, times = 50256, 8, 1501
	switch {
	case c.Multilingual == nil:
		return nil, missingKey("is_multilingual")
	case c.Languages == 0:
		return nil, missingKey("num_languages")
	case c.BPEModel == "":
		return nil, errors.New("set bpe_path, which WeNet ignores for whisper, to the tokenizer.json of the same model, " +
			"such as openai/whisper-large-v3 on Hugging Face")
	}
	size := englishOnlyPieces + specialTokens + c.Languages + times
	if *c.Multilingual {
		size++
	}
	return options{"tokenizer": c.BPEModel, "add_special_tokens": false, "vocab_size": size}, nil
}
