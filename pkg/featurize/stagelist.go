package featurize

import (
	"io/fs"

	"github.com/speechfeed/speechfeed/internal/stagelist"
)

func init() {
	stagelist.All = func() map[string]stagelist.Stage {
		stages := map[string]stagelist.Stage{}
		for name, defaults := range stageDefaults {
			// Setting a stage up tells whether it augments, even if it then misses an option.
			s := &step{stage: defaults()}
			s.setup(&binder{
				pipeline: &Pipeline{used: map[slot]bool{}}, step: s, anyInputs: true,
				readFile: func(string) ([]byte, error) { return nil, fs.ErrNotExist },
			})
			stages[name] = stagelist.Stage{Defaults: defaults(), TrainingOnly: s.augments}
		}
		return stages
	}
}
