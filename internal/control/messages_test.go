package control

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/speechfeed/speechfeed/internal/control/controltest"
)

// holds reports whether got has all that want has.
func holds(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		object, _ := got.(map[string]any)
		for key, value := range want {
			if !holds(object[key], value) {
				return false
			}
		}
		return true
	case []any:
		list, _ := got.([]any)
		return len(list) == 1 && holds(list[0], want[0])
	}
	return reflect.DeepEqual(got, want)
}

// A later release may add fields to these, and must go on reading and writing the rest.
func TestMessagesOfVersion1(t *testing.T) {
	const (
		bad    = `{"epoch": 1, "count": 2, "last": "u"}`
		notice = `{"epoch": 1, "step": 2, "sender": "w", "verdict": 1, "detail": "d"}`
		start  = `{"format": 1, "plan_version": 1, "digest": "d", "epoch": 1}`
	)
	for released, into := range map[string]any{
		`{"feed": "f", "cursor": {"epoch": 1, "step": 2}, "unknown": 3, "digest": "d", "bad": ` + bad + `,
			"stall": {"epoch": 1, "step": 2, "overdue": 4, "silent": 5, "ahead": 6, "missing": [true], "notice": ` + notice + `}}`: new(Report),
		`{"ask": true, "failure": {"epoch": 1, "reason": "r"}, "counted": ` + bad + `, "give_up": ` + notice + `, "waiting": "w", "planning": true,
			"epochs": [{"start": ` + start + `, "first": 1, "steps": 2, "left_out": [{"reason": "r", "count": 1}],
				"summary": {"digest": "d", "feat_dim": 1, "vocab_size": 2, "warnings": ["w"], "errors_left": 3},
				"worst": [{"by": "rows", "rank": 1, "step": 2, "from": ` + start + `}]}]}`: new(Status),
		`{"worker": "w"}`: new(Alive),
		`{"offset": 1, "query": {"feed": "f", "range": {"epoch": 1, "first": 2, "stride": 3, "count": 4}}}`: new(pageRequest[OrderQuery]),
	} {
		if err := json.Unmarshal([]byte(`{"of a later release": 1, `+released[1:]), into); err != nil {
			t.Fatal(err)
		}
		written, err := json.Marshal(into)
		var got, want any
		if err != nil || json.Unmarshal(written, &got) != nil || json.Unmarshal([]byte(released), &want) != nil || !holds(got, want) {
			t.Errorf("%s\nis written as %s", released, written)
		}
	}
}

func TestALongReasonForWaitingStillArrives(t *testing.T) {
	reason := "the read of " + strings.Repeat("&", 1<<18) + " is slow"
	if err := SendStatus(controltest.Connect(t), "f", Status{Waiting: reason}); err != nil {
		t.Error(err)
	}
}
