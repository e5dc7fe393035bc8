package manifest

import (
	"path"
	"strings"

	"github.com/speechfeed/speechfeed/internal/job/format"
)

var webDatasetSupport = formatSupport{
	newReader: func(options any) reader { return &webDataset{WebDataset: options.(*format.WebDataset)} },
	named:     tarName.MatchString,
}

// webDataset reads [format.WebDataset].
type webDataset struct {
	*format.WebDataset
}

func (r *webDataset) read(s *scan) error {
	samples := &sampleReader{
		withJSON: true,
		columns:  r.Columns,
		roles:    newRoleFinder(r.Columns, &tarDialect),
		kept:     s.kept,
		group:    groupByStem,
		grouping: "a key ends at the first dot; in tars that a text file lists, it ends at the last",
	}
	return s.enqueueAlone(func(t *task) error { return samples.read(t, 0, s.path) })
}

// groupByStem groups the members that agree up to the first dot of their last name.
func groupByStem(members []member) (samples []sample, ungrouped []member) {
	places := map[string]int{}
	for _, m := range members {
		folder, name := path.Split(m.name)
		stem, _, dotted := strings.Cut(name, ".")
		if !dotted || stem == "" {
			ungrouped = append(ungrouped, m)
			continue
		}
		place, known := places[folder+stem]
		if !known {
			place, places[folder+stem] = len(samples), len(samples)
			samples = append(samples, sample{key: folder + stem})
		}
		samples[place].members = append(samples[place].members, m)
	}
	return samples, ungrouped
}
