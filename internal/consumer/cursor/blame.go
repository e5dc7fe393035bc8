package cursor

import (
	"fmt"
	"slices"
	"time"

	"github.com/speechfeed/speechfeed/internal/control/status"
	"github.com/speechfeed/speechfeed/pkg/transport"
)

const (
	// maxFailures is the number of workers on which a step may fail before its feed gives up.
	maxFailures = 3
	// maxDeaths is the number that must die while they compute a step alone. One may have been killed from outside.
	maxDeaths = 2
	// maxSilence is how long a coordinator or worker may leave a question unanswered and still count as there.
	maxSilence = time.Second
)

func sendersOf(notices []transport.Notice, verdict transport.Verdict) (senders []string) {
	for _, n := range notices {
		if n.Verdict == verdict {
			senders = append(senders, n.Sender)
		}
	}
	return senders
}

// judge gives up on a step that has failed on enough workers, or killed them. It returns the workers that may yet turn out to have died of it.
func (c *Cursor) judge(notices []transport.Notice) (suspects []string) {
	g, failures, deaths := c.group, 0, 0
	for _, n := range notices {
		switch {
		case n.Verdict == transport.FailedHere:
			failures++
			if g.summary.Workers > 0 && (failures >= maxFailures || failures >= g.summary.Workers && c.recountWorkers(n.Position, failures)) {
				c.window.Fail(n.Position, fmt.Sprintf("no worker could make %v; the last, %s, said: %s", n.Position, n.Sender, n.Detail))
			}
		case n.Verdict == transport.Isolated && slices.Contains(g.dead, n.Sender):
			deaths++
			if deaths == maxDeaths {
				c.window.Fail(n.Position, fmt.Sprintf("%v kills the workers that make it, and the last, %s, made nothing else: give them more memory, "+
					"or find the cause with `speechfeed dump --epoch %d --step %d --rank %d --world-size %d`; its utterances are %s",
					n.Position, n.Sender, n.Epoch, n.Step, c.feed.Rank, g.Record.Layout.WorldSize, n.Detail))
			}
		case n.Verdict == transport.Isolated:
			suspects = append(suspects, n.Sender)
		}
	}
	return suspects
}

// A recount asks the leader how many workers there are, after a step has failed on so many. serial is that of the report which asks.
type recount struct{ failures, serial int }

// recountWorkers has the workers counted once after each failure of a step, and reports whether the summary has that count.
// An older one may lack workers that have joined since, because a group that needs nothing sends no reports.
func (c *Cursor) recountWorkers(pos transport.Position, failures int) (isCounted bool) {
	if c.recounts[pos].failures < failures {
		c.group.noteNews()
		c.recounts[pos] = recount{failures, c.group.newsIn}
	}
	return c.group.summary.Serial >= c.recounts[pos].serial
}

// WaitReason says what the feed waits for. etcdTrouble is the host's own, if it has any.
func (c *Cursor) WaitReason(now time.Time, etcdTrouble string) status.WaitReason {
	because := func(cause status.Cause, format string, args ...any) status.WaitReason {
		return status.WaitReason{Cause: cause, Text: fmt.Sprintf(format, args...)}
	}
	g := c.group
	stall, stalled := c.window.Stall()
	var n transport.Notice
	if len(stall.Notices) > 0 && stall.Unanswered < maxSilence {
		n = stall.Notices[len(stall.Notices)-1]
	}
	leaderIsSilent := g.unanswered > 0 && now.Sub(g.unansweredSince) > maxSilence
	switch {
	case n.Verdict == transport.FailedHere:
		return because(status.Storage, "%v failed on worker %s: %s", stall.Position, n.Sender, n.Detail)
	case n.Verdict == transport.Isolated:
		return because(status.Outage, "%v is with worker %s, which makes it alone because two workers that had it have died", stall.Position, n.Sender)
	case n.Sender != "" && !leaderIsSilent:
		return because(status.None, "%v is with worker %s, which %s", stall.Position, n.Sender, n.Detail)
	case etcdTrouble != "":
		return because(status.Outage, "%s", etcdTrouble)
	case g.summary.Serial == 0 || leaderIsSilent:
		return because(status.Outage, "no coordinator answers: start one with the same --etcd, --nats and --pool")
	case c.answer.Rival.Host != "":
		return because(status.Outage, "%s still claims rank %d", c.answer.Rival.Owner, c.feed.Rank)
	case c.answer.Planning && (!stalled || g.summary.Waiting == ""):
		return because(status.Planning, "%s", c.answer.Waiting)
	case c.answer.Waiting != "" && !c.answer.Planning:
		return because(status.Outage, "%s", c.answer.Waiting)
	case g.summary.Waiting != "":
		return because(status.Outage, "%s", g.summary.Waiting)
	case stalled && stall.Unanswered >= maxSilence:
		return because(status.Network, "no worker answers for %v: check that the workers reach NATS", stall.Position)
	case stalled:
		return because(status.None, "%v is on its way", stall.Position)
	}
	return because(status.None, "nothing is overdue")
}
