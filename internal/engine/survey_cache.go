package engine

import (
	"crypto/sha256"
	"fmt"

	"github.com/speechfeed/speechfeed/internal/job"
)

// surveyVersion is raised when a job and its catalog would give another survey.
const surveyVersion = 2

// storedSurvey is the part of a survey that is not a column.
type storedSurvey struct {
	Faults          []storedReason
	LeftOut         []storedReason
	Tokens, Unknown []int
}

type storedReason struct {
	Reason     string
	Row, Count int
	Unusable   bool
}

// cachedSurvey keeps the survey of a large job with text beside the catalog, as tokenizing is most of its cost.
func (d *Dataset) cachedSurvey() (*survey, error) {
	if !d.hasTextStages() || d.catalog.Len() <= rowsPerPart {
		return d.surveyRows()
	}
	s, essence := d.newSurvey(), *d.job
	essence.Batch, essence.Mix, essence.Data = job.Batch{}, job.Mix{}, nil
	digest, err := essence.Digest()
	if err != nil {
		return nil, err
	}
	name := fmt.Sprintf("survey-%.16x", sha256.Sum256(fmt.Appendln(nil, surveyVersion, OutputVersion, digest, d.loaded, s.fromText)))
	var stored storedSurvey
	if d.catalog.LoadDerived(name, &stored, &s.rows, &s.textLengths, &s.ctcFrames) {
		stored.into(s)
		return s, nil
	}
	if s, err = d.surveyRows(); err != nil {
		return nil, err
	}
	if err := d.catalog.SaveDerived(name, s.stored(), s.rows, s.textLengths, s.ctcFrames); err != nil {
		d.log.Warn("token counts cannot be cached, so each open counts them again", "because", err)
	}
	return s, nil
}

func (s *survey) stored() storedSurvey {
	stored := storedSurvey{Tokens: s.tokens, Unknown: s.unknown}
	for _, f := range s.faults {
		stored.Faults = append(stored.Faults, storedReason{Reason: f.reason, Row: f.row})
	}
	for _, group := range s.leftOut {
		stored.LeftOut = append(stored.LeftOut, storedReason{group.reason, group.firstRow, group.count, group.unusable})
	}
	return stored
}

func (stored *storedSurvey) into(s *survey) {
	s.tokens, s.unknown = stored.Tokens, stored.Unknown
	for _, f := range stored.Faults {
		s.faults = append(s.faults, fault{f.Row, f.Reason})
	}
	for _, group := range stored.LeftOut {
		s.leftOut = append(s.leftOut, leftOutGroup{group.Reason, group.Count, group.Row, group.Unusable})
	}
}
