package control

import (
	"context"
	"encoding/json"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/speechfeed/speechfeed/internal/control/status"
)

const (
	// A survey ends after surveyPause without an answer, if all whom the leader knows have answered, and else at surveyLimit.
	surveyPause = 50 * time.Millisecond
	surveyLimit = 1500 * time.Millisecond
)

// AnswerSurveys replies to each survey with the samples, one message each, until stop is called.
func (b *Bus) AnswerSurveys(samples func() []status.Sample) (stop func()) {
	return Subscribe(b.Conn, b.subject("survey", "all"), func(msg *nats.Msg) {
		for _, sample := range samples() {
			Topic[status.Sample]{b.Conn, msg.Reply}.Send(sample) // The survey counts who is missing.
		}
	})
}

// Survey asks all daemons to describe themselves, and returns the samples of those that answer soon.
func (b *Bus) Survey(ctx context.Context) ([]status.Sample, error) {
	conn, inbox := b.Conn, b.subject("answers", nats.NewInbox())
	answers, err := conn.SubscribeSync(inbox)
	if err != nil {
		return nil, err
	}
	defer func() { _ = answers.Unsubscribe() }()
	if err := conn.PublishRequest(b.subject("survey", "all"), inbox, nil); err != nil {
		return nil, err
	}
	var round []status.Sample
	for deadline := time.Now().Add(surveyLimit); ctx.Err() == nil && time.Now().Before(deadline); {
		msg, err := answers.NextMsg(surveyPause)
		if err != nil {
			if conn.IsClosed() || status.Complete(round) {
				break
			}
			continue
		}
		var sample status.Sample
		if json.Unmarshal(msg.Data, &sample) == nil {
			round = append(round, sample)
		}
	}
	return round, ctx.Err()
}
