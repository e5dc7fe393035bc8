package recipe

import "github.com/speechfeed/speechfeed/internal/job"

// Forms holds the structs that a recipe's files decode into, with their defaults, for the job reference.
type Forms struct {
	// File is the job file, and Configs each recipe's config.
	File    any
	Configs map[string]any
	// Modes is nil for a recipe that has those of a native job.
	Modes map[string][]job.Mode
	// Layered marks the recipes whose config may be a list, and names the data.
	Layered map[string]bool
	// Preprocess is PaddleSpeech's preprocess.yaml, and Transforms each type of its entries.
	Preprocess any
	Transforms map[string]any
}

// AllForms describes every recipe.
func AllForms() Forms {
	forms := Forms{
		File: new(recipeFile), Configs: map[string]any{}, Modes: map[string][]job.Mode{}, Layered: map[string]bool{},
		Preprocess: new(paddlePreprocess), Transforms: map[string]any{},
	}
	for name, defaults := range recipeDefaults {
		forms.Configs[name], forms.Modes[name] = defaults(), modesOf(defaults())
		_, forms.Layered[name] = defaults().(layeredRecipe)
	}
	for name, transform := range paddleTransforms() {
		forms.Transforms[name] = transform
	}
	return forms
}
