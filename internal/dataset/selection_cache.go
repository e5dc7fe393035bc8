package dataset

import (
	"crypto/sha256"
	"fmt"

	"github.com/hashicorp/go-hclog"

	"github.com/speechfeed/speechfeed/internal/index/catalog"
	"github.com/speechfeed/speechfeed/internal/job"
	"github.com/speechfeed/speechfeed/internal/order"
)

// selectionVersion is raised when a job and its catalog would give another selection.
const selectionVersion = 4

// storedSelection is the part of a selection that is not a column.
type storedSelection struct {
	Faults   []fault
	LeftOut  leftOut
	Coverage []coverage
	Revised  bool
}

// cachedSelection keeps the selection of a large job with text beside the catalog, as tokenizing is most of its cost.
func cachedSelection(u *utterances, log hclog.Logger) (*selection, error) {
	if !u.hasTextStages() || u.catalog.Len() <= rowsPerPart {
		return selectAll(u)
	}
	// The name of the file leaves out what does not decide the selection, so that a change of budget or weights finds it again.
	s, essence := newSelection(u), *u.Job
	essence.Batch, essence.Mix, essence.Data = job.Batch{}, job.Mix{}, nil
	digest, err := essence.Digest()
	if err != nil {
		return nil, err
	}
	// The digest leaves out the options that only decide whether a job is refused, and the selection finds that out.
	name := fmt.Sprintf("selection-%.16x", sha256.Sum256(fmt.Appendln(nil, selectionVersion, order.OutputVersion, digest, u.Job.Text, u.Job.Stages, u.Loaded, u.Values, s.fromText,
		u.Job.Batch.Pack != nil))) // A pack hides each example's first label.
	var stored storedSelection
	if u.catalog.LoadDerived(name, &stored, catalog.Derived(&s.rows), catalog.Derived(&s.textLengths), catalog.Derived(&s.ctcFrames), catalog.Derived(&s.summaries.numbers)) {
		s.faults, s.leftOut, s.coverage, s.revised = stored.Faults, stored.LeftOut, stored.Coverage, stored.Revised
		return s, nil
	}
	if s, err = selectAll(u); err != nil {
		return nil, err
	}
	stored = storedSelection{s.faults, s.leftOut, s.coverage, s.revised}
	if err := u.catalog.SaveDerived(name, stored, catalog.Derived(&s.rows), catalog.Derived(&s.textLengths), catalog.Derived(&s.ctcFrames), catalog.Derived(&s.summaries.numbers)); err != nil {
		log.Warn("token counts cannot be cached, so each open counts them again", "because", err)
	}
	return s, nil
}
