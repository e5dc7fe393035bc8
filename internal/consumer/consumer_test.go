package consumer

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/speechfeed/speechfeed/internal/control/lease"
)

// A server waits for its connections before it closes its consumer, so a proposal that ended only with that would keep it from exiting.
func TestAProposalThatEtcdDoesNotTakeEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// A registry that has no session yet waits as it does in an outage, and never calls etcd.
		registry := lease.New(nil, "test", lease.DefaultTTL, hclog.NewNullLogger()).ConsumerRegistry("host")
		life, end := context.WithTimeout(t.Context(), time.Hour)
		defer end()
		c := &Consumer{registry: registry, life: life}

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := c.Agree(ctx, "topic", "value"); !errors.Is(err, context.DeadlineExceeded) || life.Err() != nil {
			t.Errorf("got %v, want the end of the caller's context while the consumer lives", err)
		}
		if _, err := c.Agree(t.Context(), "topic", "value"); !errors.Is(err, ErrClosed) {
			t.Errorf("when the consumer ends: got %v, want %v", err, ErrClosed)
		}
	})
}
