package main

import (
	"reflect"

	"github.com/speechfeed/speechfeed/internal/dsp"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/pkg/featurize"
)

// The forms that are described once, and referred to.
const (
	dataEntry    = "data-entry"
	dataItem     = "data-entry-or-group"
	stageEntry   = "stage"
	textOptions  = "text-options"
	processEntry = "process-entry"
)

// special returns the form of a type or a field that is not decoded by its kind, or nil.
func (d *describer) special(name string) *form {
	text := &form{definition: textKind}
	switch name {
	case "job.Data":
		return &form{definition: dataEntry, label: "[data entry](#data)"}
	case "job.Entries":
		return &form{item: &form{definition: dataItem, label: "[data entry](#data)"}}
	case "featurize.noise.Data", "featurize.reverb.Data":
		return &form{item: d.special("job.Data")}
	case "job.Keep":
		column := d.objectOf(new(job.KeptColumn))
		typeAlone := *column.key("type", nil).form
		typeAlone.label = "a type"
		return &form{either: []*form{{item: text}, {entry: &form{either: []*form{&typeAlone, {object: column}}}}}}
	case "featurize.pythonStage.To":
		result := d.objectOf(pythonResult())
		typeAlone := *result.key("type", nil).form
		typeAlone.label = "a type"
		return &form{entry: &form{either: []*form{&typeAlone, {object: result}}}}
	case "job.Data.Set", "job.Group.Set", "python.Options.With", "featurize.chat.With":
		return &form{entry: d.special("job.KeptColumn.Default"), label: "names and values"}
	case "job.Data.ByFormat":
		return &form{entry: d.special("job.Data.Set"), label: "formats and their options"}
	case "featurize.chat.Messages":
		return &form{item: d.special("job.Data.Set"), label: "messages"}
	case "featurize.chat.Expand":
		return &form{entry: &form{object: d.objectOf(chatExpansion())}}
	case "job.Filter.Where":
		return &form{entry: &form{either: []*form{{item: text}, {object: d.objectOf(new(job.Condition))}}}}
	case "job.KeptColumn.Default":
		return &form{definition: anyKind}
	case "featurize.StageSpec":
		return &form{definition: stageEntry, label: "[stage](#stages)"}
	case "job.Job.Text":
		return &form{definition: textOptions, label: "[options](#tokenize)"}
	case "job.Channel":
		return &form{either: []*form{{item: &form{definition: countKind}}, oneOf("mix", "first", "all")}}
	case "job.Skip", "featurize.symbolList":
		return &form{item: text, label: "file or list"}
	case "featurize.symbolTable":
		return &form{either: []*form{d.special("featurize.symbolList"), d.form(numberedSymbols(), place{})}}
	case "featurize.textRule":
		return &form{either: []*form{d.form(ruleField("name"), place{}), d.form(ruleField("replacement"), place{})}}
	case "featurize.tokenize.Tokenizers":
		files := &form{entry: text}
		return &form{item: files, label: "languages and their files"}
	case "featurize.kaldiFrames.Window", "recipe.wenetDataset.Fbank.Window":
		return oneOf(dsp.KaldiWindows...)
	case "recipe.recipeFile.Config":
		return fileOr(&object{open: true})
	case "recipe.paddleCommon.Preprocess":
		return fileOr(d.objectOf(d.recipes.Preprocess))
	case "recipe.paddlePreprocess.Process":
		return &form{item: &form{definition: processEntry, label: "entry"}}
	case "recipe.paddleEpochs":
		return &form{either: []*form{{definition: integerKind}, {definition: booleanKind}}}
	default:
		return nil
	}
}

func fileOr(inline *object) *form {
	return &form{either: []*form{{definition: textKind, label: "file"}, {object: inline}}}
}

// ruleField returns one of the two things that a rule for texts decodes into.
func ruleField(name string) reflect.Value {
	rules, _ := reflect.TypeOf(featurize.Describe()["normalize_text"]).Elem().FieldByName("Rules")
	field, _ := rules.Type.Elem().FieldByName(name)
	return reflect.New(field.Type).Elem()
}

// pythonResult returns the struct that each result of a Python stage decodes into.
func pythonResult() any {
	results, _ := reflect.TypeOf(featurize.Describe()["python"]).Elem().FieldByName("To")
	return reflect.New(results.Type.Elem()).Interface()
}

// chatExpansion returns the struct that each placeholder of a chat decodes into.
func chatExpansion() any {
	expansions, _ := reflect.TypeOf(featurize.Describe()["chat"]).Elem().FieldByName("Expand")
	return reflect.New(expansions.Type.Elem().Elem()).Interface()
}

// numberedSymbols returns the struct that a table's keys decode into.
func numberedSymbols() reflect.Value {
	table, _ := reflect.TypeOf(featurize.Describe()["tokenize"]).Elem().FieldByName("Table")
	numbered, _ := table.Type.Elem().FieldByName("numbered")
	return reflect.New(numbered.Type.Elem()).Elem()
}
