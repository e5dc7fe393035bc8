package engine

import (
	"fmt"

	"github.com/speechfeed/speechfeed/pkg/plan"
)

// A roster lists the surveyed rows that an epoch takes, in passes that are shuffled and bucketed apart.
type roster struct {
	// starts has the position at which each pass begins, and then the end of the last.
	starts []int
	// places has each entry's place in the survey, and turns how often the epoch has taken it before.
	// They are nil where each pass takes every row.
	places, turns []uint32
	// resting counts the rows that have no turn.
	resting int
}

func (d *Dataset) rosterOf(epoch int) (*roster, error) {
	if d.mix != nil {
		return d.mix.draw(d, epoch), nil
	}
	r := d.repeatAll(max(d.job.Cycle, 1))
	if r.size() > plan.MaxItems {
		return nil, fmt.Errorf("cycle: %d passes make %d utterances, over the limit of %d in an epoch", d.job.Cycle, r.size(), plan.MaxItems)
	}
	return r, nil
}

func (d *Dataset) repeatAll(passes int) *roster {
	r := new(roster)
	for pass := range passes + 1 {
		r.starts = append(r.starts, pass*len(d.survey.rows))
	}
	return r
}

func (r *roster) passes() int { return len(r.starts) - 1 }
func (r *roster) size() int   { return r.starts[r.passes()] }

// at returns the entry at a position in a pass.
func (r *roster) at(pass, position int) (place, turn int) {
	if r.places == nil {
		return position - r.starts[pass], pass
	}
	return int(r.places[position]), int(r.turns[position])
}

// rowsWithout uses the roster up. It returns the catalog rows and turns of its entries, less those at the ascending positions.
func (r *roster) rowsWithout(surveyed, dropped []uint32) (rows, turns []uint32) {
	if rows, turns = r.places[:0], r.turns[:0]; r.places == nil {
		if r.passes() == 1 && len(dropped) == 0 {
			return surveyed, nil
		}
		rows = make([]uint32, 0, r.size()-len(dropped))
	}
	for pass := range r.passes() {
		for position := r.starts[pass]; position < r.starts[pass+1]; position++ {
			if len(dropped) > 0 && int(dropped[0]) == position {
				dropped = dropped[1:]
				continue
			}
			place, turn := r.at(pass, position)
			if rows = append(rows, surveyed[place]); turns != nil {
				turns = append(turns, uint32(turn))
			}
		}
	}
	return rows, turns
}
