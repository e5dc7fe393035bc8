package storage

import (
	"regexp"
	"strings"
)

var (
	// A password may hold a slash, which is no path's if what precedes it is no port.
	userInURL = regexp.MustCompile(`(?i)\b(https?|s3)://(?:[^/\s]*|[^/\s:@[]*:\d*[^\d/\s?][^\s@]*)@`)
	// A colon ends the query unless more of it follows, so that a line number stays.
	queryInURL = regexp.MustCompile(`(?i)(\bhttps?://[^?\n]*)\?(?:[^\s":]|:[^\s"]*[&=])+`)
)

// Redact removes passwords and queries, which may be signatures, from the URLs in a text.
func Redact(text string) string {
	if !strings.Contains(text, "://") {
		return text
	}
	return queryInURL.ReplaceAllString(userInURL.ReplaceAllString(text, "$1://"), "$1?...")
}

type redacted struct{ error }

func (r redacted) Error() string { return Redact(r.error.Error()) }
func (r redacted) Unwrap() error { return r.error }

// Redacted returns err with [Redact] applied to its message, or nil for nil.
func Redacted(err error) error {
	if err == nil {
		return nil
	}
	return redacted{err}
}
