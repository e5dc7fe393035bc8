package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/speechfeed/speechfeed/internal/batch"
	"github.com/speechfeed/speechfeed/internal/consumer/socket"
	"github.com/speechfeed/speechfeed/internal/control/message"
	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/internal/storage/storagetest"
	"github.com/speechfeed/speechfeed/tests/e2e/cluster"
)

// connect waits for a server as long as a busy machine may need.
func connect(url string, options ...nats.Option) (*nats.Conn, error) {
	return nats.Connect(url, append(options, nats.Timeout(cluster.Patience))...)
}

// recordMessages subscribes to a subject, and returns the function that gives its messages since the last call.
func recordMessages(t *testing.T, url, subject string, options ...nats.Option) func() []*nats.Msg {
	conn := need(connect(url, options...))(t)
	t.Cleanup(conn.Close)
	subscription := need(conn.SubscribeSync(subject))(t)
	flush := func() {
		if err := conn.FlushTimeout(cluster.Patience); err != nil {
			t.Fatal(err)
		}
	}
	flush()
	return func() (messages []*nats.Msg) {
		flush()
		count, _, _ := subscription.Pending()
		for range count {
			messages = append(messages, need(subscription.NextMsg(cluster.Patience))(t))
		}
		return messages
	}
}

// recordOf returns the record of a group that is open.
func recordOf(t *testing.T, etcd *clientv3.Client) (record message.Group) {
	held := need(etcd.Get(t.Context(), "/speechfeed/v2/default/groups/", clientv3.WithPrefix()))(t).Kvs
	if len(held) == 0 || json.Unmarshal(held[0].Value, &record) != nil {
		t.Fatalf("etcd holds no group: %v", held)
	}
	return record
}

func TestAURLsSecretReachesOnlyItsServer(t *testing.T) {
	t.Parallel()
	folder := jobtest.NewFolder(t)
	web := storagetest.ServeFolder(t, folder.Path)
	signed := func(name string) string {
		return strings.Replace(web.URL, "//", "//me:"+secret+"@", 1) + "/" + name + "?sig=a." + secret + "/b"
	}
	const transcript = "see https://example.org/a?b=c"
	var lines []string
	for i := range 4 {
		folder.WriteSpeech(fmt.Sprintf("u%d.wav", i), 16000, 800)
		lines = append(lines, fmt.Sprintf(`{"audio_filepath": %q, "duration": 0.05, "text": %q}`, signed(fmt.Sprintf("u%d.wav", i)), transcript))
	}
	folder.WriteLines("data.jsonl", append(lines, strings.Replace(lines[0], "u0", "missing", 1))...)
	job := folder.WriteLines("job.yaml", fmt.Sprintf("data: {path: %q, keep: [audio_filepath]}", signed("data.jsonl")),
		"fields: [keys, audio, text, audio_filepath]", "max_errors: 1", "batch: {size: 4}")
	admit := func(expired bool) {
		web.Inject(func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
			if _, password, _ := r.BasicAuth(); expired || password != secret || !strings.Contains(r.URL.RawQuery, secret) {
				w.WriteHeader(http.StatusForbidden)
				return
			}
			serve.ServeHTTP(w, r)
		})
	}
	admit(false)
	c := cluster.New(t, web.URL)
	roles := startRoles(c, nil)
	recorded := recordMessages(t, c.NATSURL, ">")

	feed := openIndexed(t, c, socket.Request{Job: job})
	delivered := string(need(batch.Decode(need(feed.Next(t.Context()))(t).Payload))(t).Safetensors())
	if !strings.Contains(delivered, transcript) || !strings.Contains(delivered, web.URL+"/u0.wav") {
		t.Errorf("the batch lacks the transcript or the file's name: %.1000q", delivered)
	}
	record := recordOf(t, c.Client())
	seen := map[string]string{"the batch": delivered, "status": runStatus(t, nil, "--socket", c.Socket, "--window", "100ms")}
	admit(true)
	var err error
	for err == nil {
		_, err = feed.Next(t.Context())
	}
	jobtest.RequireError(t, err, "403", web.URL)
	seen["the error"] = err.Error()
	for i, role := range roles {
		seen[fmt.Sprint("log ", i)] = role.Output()
	}
	var traffic strings.Builder
	for _, msg := range recorded() {
		fmt.Fprintln(&traffic, msg.Subject, string(msg.Data))
	}
	seen["NATS"] = traffic.String()
	for _, subject := range []string{"speechfeed.job.", "speechfeed.orders.", "_INBOX.", "speechfeed.batch."} {
		if !strings.Contains(seen["NATS"], subject) {
			t.Errorf("no message of %s was recorded", subject)
		}
	}
	for place, text := range seen {
		for _, hidden := range []string{secret, record.JobKey, record.OrderKey} {
			if at := strings.Index(text, hidden); at >= 0 {
				t.Errorf("%s holds a secret: %.300q", place, text[max(0, at-200):])
			}
		}
	}
}
