// Package health says why a daemon cannot work, for its log, its readiness probe and `speechfeed status`.
package health

import (
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// These are the ways in which etcd or NATS can refuse a daemon at its start.
var (
	ErrHandshake   = errors.New("the TLS handshake failed")
	ErrCredentials = errors.New("access is denied")
)

// IsRefusal reports whether err is one of those, which waiting does not mend.
func IsRefusal(err error) bool { return errors.Is(err, ErrHandshake) || errors.Is(err, ErrCredentials) }

// A Monitor holds the latest trouble with one server. It is safe for concurrent use.
type Monitor struct {
	Log hclog.Logger

	mu    sync.Mutex
	text  string
	until time.Time
}

// Note records a trouble that counts for so long, unless one that lasts longer is known. It logs one that is new.
func (m *Monitor) Note(text string, lasts time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	if now.Add(lasts).Before(m.until) {
		return
	}
	if text != m.text || now.After(m.until) {
		m.Log.Error(text)
	}
	m.text, m.until = text, now.Add(lasts)
}

// Clear forgets the trouble.
func (m *Monitor) Clear() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.until = time.Time{}
}

// Trouble returns "" if there is none.
func (m *Monitor) Trouble() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Now().After(m.until) {
		return ""
	}
	return m.text
}
