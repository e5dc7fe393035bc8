package sched

import (
	"testing"
	"time"

	"github.com/speechfeed/speechfeed/pkg/transport"
)

func at(seconds float64) time.Time { return time.Unix(0, int64(seconds*1e9)) }

func silentFor(d time.Duration, lastWord string) transport.Stall {
	return transport.Stall{Overdue: d, Silent: d, Notice: transport.Notice{Sender: lastWord}}
}

func TestAWorkerThatAnotherFeedHearsIsNotLost(t *testing.T) {
	for _, lastWord := range []string{"", "a"} {
		roll, holder := Roll{}, Tenure{"a", at(0)}
		neglected, served := Judge{Roll: roll}, Judge{Roll: roll}
		served.Hear(at(2), silentFor(0, "a"), holder, nil, 2)
		if neglected.Hear(at(2), silentFor(2*time.Second, lastWord), holder, nil, 2); neglected.Avoid(at(2)) != nil {
			t.Errorf("after a word of %q, a live worker is avoided", lastWord)
		}
		if neglected.Hear(at(3.2), silentFor(3200*time.Millisecond, lastWord), holder, nil, 2); neglected.Avoid(at(3.2)) == nil {
			t.Errorf("after a word of %q, one that nobody has heard for 1.2 s is not", lastWord)
		}
	}
}

func TestAWorkerThatSpeaksAgainClearsItsStep(t *testing.T) {
	j := Judge{Roll: Roll{}}
	j.Hear(at(2), silentFor(2*time.Second, "a"), Tenure{"a", at(0)}, nil, 3)
	j.Hear(at(4), silentFor(4*time.Second, "a"), Tenure{"b", at(2)}, nil, 3)
	if !j.Suspects(transport.Position{}) {
		t.Error("a step that has silenced two workers is not suspected")
	}
	if j.Roll.Mark("a", at(5)); j.Suspects(transport.Position{}) {
		t.Error("it is still suspected, though one of them lives")
	}
}
