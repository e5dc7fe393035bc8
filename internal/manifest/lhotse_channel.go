package manifest

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/speechfeed/speechfeed/internal/index/probe"
	"github.com/speechfeed/speechfeed/internal/job"
)

// chooseChannel returns what chooses among a prepared cut's channels: the job's channel, unless the cut's own field does.
// A cut with a recording is then left with the chosen channel, and a MixedCut takes it from the sum of its tracks.
func (r cutReader) chooseChannel(t *task, cut *lhotseCut) (job.Channel, error) {
	if r.ChannelFrom == "" {
		return t.scan.entry.Channel, nil
	}
	value, width := strings.TrimSpace(r.channelField(t, cut)), cut.width()
	place, isNumber := parseInteger(value)
	switch {
	case width == 1 && (value == "" || strings.EqualFold(value, averageChannel)):
		return job.Channel{Mix: true}, nil
	case strings.EqualFold(value, averageChannel):
		cut.chosen = averageChannel
		return job.Channel{Mix: true}, nil
	case !isNumber || place < 0 || place >= int64(min(width, maxChannel+1)):
		return job.Channel{}, probe.Unreadable(t.scan.path,
			fmt.Errorf("its field %q is %.40q, but must be the number of one of its %d channels, counted from 0, or %s", r.ChannelFrom, value, width, averageChannel))
	case cut.Type == mixedCut:
		cut.chosen = strconv.Itoa(int(place))
	case width > 1:
		cut.channels = cut.channels[place : place+1]
	}
	return job.Channel{Numbers: []int{int(place)}}, nil
}

// channelField returns the value that chooses a cut's channel, or "". Its sources rank as they do for a kept column.
func (r cutReader) channelField(t *task, cut *lhotseCut) string {
	name, leading := r.ChannelFrom, cut.leading()
	if constant := asField(t.scan.entry.Data.Set[name]); constant != nil {
		return *constant
	}
	value := cmp.Or(r.beside[string(cut.ID)][name], cut.Custom[name], leading.Custom[name])
	if value == "" && len(leading.Supervisions) > 0 {
		return recordOf(leading.Supervisions[0]["custom"])[name]
	}
	return value
}

// width counts the channels of a prepared cut.
func (c *lhotseCut) width() int {
	width := max(1, len(c.channels))
	for i := range c.Tracks {
		if track := &c.Tracks[i]; !track.Mute {
			width = max(width, track.Cut.width())
		}
	}
	return width
}

// spokenChannelOfMix returns the place of the only channel of a MixedCut that holds all that is said, if nothing else chooses one, or "".
func (c *lhotseCut) spokenChannelOfMix(speech *cutSpeech, choice job.Channel) string {
	if c.Type != mixedCut || !choice.IsZero() {
		return ""
	}
	spoken := slices.DeleteFunc(choice.AppendFor(nil, c.width()), func(place int) bool { return slices.Contains(speech.lacking, place) })
	if len(spoken) != 1 || speech.lacking == nil {
		return ""
	}
	return strconv.Itoa(spoken[0])
}
