package transport

import "sync"

// A Local is a receiver in the sender's own process, which takes payloads without a copy.
// Its methods are safe for concurrent use.
type Local interface {
	// Memory is where its payloads are to be made.
	Memory() Memory
	// Receive passes a payload to [Window.ReceiveWhole].
	Receive(pos Position, payload []byte)
}

// A Shortcut lists the receivers in a process by their [BatchSubject]. Wants and notices still go
// through NATS. The zero value is ready to use, and nil is no shortcut.
type Shortcut struct{ receivers sync.Map }

// Attach lists a receiver until detach is called.
func (s *Shortcut) Attach(subject string, receiver Local) (detach func()) {
	if s == nil {
		return func() {}
	}
	s.receivers.Store(subject, receiver)
	return func() { s.receivers.Delete(subject) }
}

// Find returns nil if the receiver is not in this process.
func (s *Shortcut) Find(subject string) Local {
	if s == nil {
		return nil
	}
	found, _ := s.receivers.Load(subject)
	receiver, _ := found.(Local)
	return receiver
}
