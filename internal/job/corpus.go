package job

import (
	"cmp"
	"errors"
	"slices"

	"github.com/speechfeed/speechfeed/internal/base/strict"
)

// corpusOption is the option with which a stage names recordings to draw from, such as noises.
const corpusOption = "data"

// CorpusData reads the option with which a stage names its recordings.
func CorpusData(option any) (entries []Data, err error) {
	if err := strict.Decode(option, &entries); err != nil {
		return nil, err
	}
	for i, data := range entries {
		switch {
		case data.Path == "":
			err = errors.New("the key path is missing")
		case data.Lengths:
			err = strict.Errorf("trust_lengths", "applies only to the job's own data: remove it")
		case data.Keep != nil:
			err = strict.Errorf("keep", "applies only to the job's own data: remove it")
		case data.Set != nil:
			err = strict.Errorf("set", "applies only to the job's own data: remove it")
		case !weighted(data) && slices.ContainsFunc(entries, weighted):
			err = errors.New("the key weight is missing: give every entry one, or none")
		case !within(data.Weight, minWeight, maxWeight):
			err = strict.Errorf("weight", "must be from %g to %g; to leave an entry out, remove it", minWeight, maxWeight)
		}
		if err != nil {
			return nil, strict.At(err, i)
		}
	}
	return entries, nil
}

func (j *Job) checkCorpora() (err error) {
	for i, stage := range j.Stages {
		stage.Edited(func(s *Stage) {
			_, wrong := CorpusData(s.Options[corpusOption])
			err = cmp.Or(err, strict.At(wrong, "stages", i, s.Name, corpusOption))
		})
	}
	return err
}

// stagesWithoutPaths returns the stages as a digest holds them. Their recordings count through their catalogs.
func (j *Job) stagesWithoutPaths() []Stage {
	stages := slices.Clone(j.Stages)
	for i, stage := range stages {
		stages[i] = stage.Edited(func(s *Stage) {
			if entries, _ := CorpusData(s.Options[corpusOption]); entries != nil {
				s.Options[corpusOption] = (&Common{Data: entries}).weights()
			}
		})
	}
	return stages
}
