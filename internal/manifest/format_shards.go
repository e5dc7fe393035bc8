package manifest

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/job/format"
)

// tarName matches the path of a tar, or its URL with a query.
var tarName = regexp.MustCompile(`(?i)^[^{].*\.(tar|tgz|tar\.(gz|bz2|xz))(\?[^/]*=.*)?$`)

var shardsSupport = formatSupport{
	newReader:  func(options any) reader { return &shards{Shards: options.(*format.Shards)} },
	recognises: func(head fileHead) bool { return tarName.MatchString(head.firstLine) },
}

// shards reads [format.Shards].
type shards struct {
	*format.Shards
}

func (r *shards) read(s *scan) error {
	suffixes := []string{r.Columns.Audio}
	for _, c := range s.kept {
		if c.kind != catalog.Text {
			suffixes = append(suffixes, c.Field())
		}
	}
	samples := &sampleReader{
		lowerCaseOnly: r.LowerCaseOnly,
		withJSON:      !r.IgnoreJSON,
		optionalJSON:  true,
		columns:       r.Columns,
		roles:         newRoleFinder(r.Columns, &tarDialect),
		kept:          s.kept,
		group:         func(members []member) ([]sample, []member) { return groupAdjacent(members, suffixes) },
		grouping:      "in a list of shards, an utterance's members follow each other; tars that data names itself may be in any order",
	}
	return s.lines(s.path, func(number int, line string) error {
		return s.enqueueAlone(func(t *task) error {
			if err := samples.read(t, number, s.resolve(strings.TrimSpace(line))); err != nil {
				return fmt.Errorf("%s:%d: %w", s.path, number, err)
			}
			return nil
		})
	})
}

// groupAdjacent groups the members that follow each other and agree up to the last dot, or up to one of the suffixes, such as clean.wav or clean.
func groupAdjacent(members []member, suffixes []string) (samples []sample, ungrouped []member) {
	for _, m := range members {
		key := stemOf(m.name)
		for _, suffix := range suffixes {
			if before, found := strings.CutSuffix(m.name, "."+suffix); found && suffix != "" {
				key = before
			} else if suffix != "" && strings.HasSuffix(stemOf(m.name), "."+suffix) && !isAudioName("."+suffix) {
				key = strings.TrimSuffix(stemOf(m.name), "."+suffix)
			}
		}
		switch {
		case key == m.name:
			ungrouped = append(ungrouped, m)
		case len(samples) > 0 && samples[len(samples)-1].key == key:
			samples[len(samples)-1].members = append(samples[len(samples)-1].members, m)
		default:
			samples = append(samples, sample{key, []member{m}})
		}
	}
	return samples, ungrouped
}
