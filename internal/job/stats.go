package job

import (
	"slices"

	"github.com/speechfeed/speechfeed/pkg/featurize"
)

// spectralStages are those that make features from audio.
var spectralStages = []string{"fbank", "mfcc", "whisper", "mel"}

// ReduceForStats leaves the job's features as they are first made, or as they are stored:
// of every utterance that is not skipped, one a batch, without dither or augmentation. What follows
// them is dropped, so the job's file of statistics need not exist yet.
func (j *Job) ReduceForStats() {
	stages := j.Stages[:1+slices.IndexFunc(j.Stages, func(s Stage) bool { return slices.Contains(spectralStages, s.Name) })]
	for i, stage := range stages {
		stages[i] = stage.Edited(func(s *Stage) {
			delete(s.Options, "dither_in_eval")
			// A python stage runs in every mode unless this is false.
			if _, given := s.Options["in_eval"]; given {
				s.Options["in_eval"] = false
			}
		})
	}
	if len(stages) > 0 {
		delete(stages[len(stages)-1].Options, "to") // Whatever the job calls its features, they get the usual name.
	}
	for i := range j.Data {
		j.Data[i].Weight, j.Data[i].groups = nil, nil
	}
	*j = Job{
		Common:  Common{Root: j.Root, Data: j.Data, MaxErrors: j.MaxErrors, Skip: j.Skip, Mode: Test},
		Channel: j.Channel,
		Compute: j.Compute,
		Stages:  stages,
		Batch:   Batch{Size: 1, Sort: SortNone},
		Collate: []featurize.Field{{Name: FeaturesValue, When: FeaturesValue}},

		forStats: true,
	}
}
