package control

import (
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/nats-io/nats.go"

	"github.com/speechfeed/speechfeed/internal/control/health"
)

func TestADenialOutlastsPassingTroubles(t *testing.T) {
	b := &Bus{faults: health.Monitor{Log: hclog.NewNullLogger()}}
	for _, err := range []error{nats.ErrSlowConsumer, nats.ErrPermissionViolation, nats.ErrSlowConsumer} {
		b.noteFault(nil, nil, err)
	}
	if got := b.faults.Trouble(); !strings.Contains(got, "denies a subject") {
		t.Errorf("the trouble is %q, want the denial", got)
	}
}
