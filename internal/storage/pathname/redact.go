package pathname

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	// A password that was not escaped may hold a slash or a space. Neither ends it unless a port precedes.
	userInURL = regexp.MustCompile(`(\w://)(?:[^/\s]*|[^/\s:@[]*:\d*[^\d/\s?][^\s@]*|[^/\s:@[]*:\d*[^\d/\s:,"][^/\n"]*)@`)
	// A quotation that was cut short may end within a password.
	cutUserInURL = regexp.MustCompile(`(\w://)[^/\s:@["]*:\d*[^\d/\s"][^/\s"]*"`)
	// A URL in another's query is part of that one, so only a space or a quote starts the next.
	nextURL = regexp.MustCompile(`[\s"']\w+://|\n`)
	// The query runs through its last parameter. There a colon ends it unless more follows, so that a line number stays.
	queryInURL = regexp.MustCompile(`(?i)(\bhttps?://[^?]*)\?(?:.*&[\w.-]+=|[^\s":])(?:[^\s":]|:[^\s"]*[&=]|:[^\s":]*[^\s":\d])*`)
	// signing matches the parameters with which the usual stores and gateways sign a URL, or limit its use.
	signing = regexp.MustCompile(`(?i)^(?:x-(?:amz|goog|oss|obs|tos)-[\w-]+|q-[\w-]+|[\w-]*(?:sig|sign|signature|token|secret|password|credential|` +
		`api[_-]?key|access[_-]?key|access[_-]?(?:key[_-]?)?id|expires|hmac|jwt|auth)_*|policy|key-pair-id|s[eiprtv]|spr|sip|srt|ss|sk\w{1,3})=`)
	// delivery matches the parameters that only ask for the file itself, in place of a page about it.
	delivery = regexp.MustCompile(`^(?:download|dl|raw)=(?:true|1)$`)
	// signature matches those among them that no ordinary link has.
	signature = regexp.MustCompile(`(?i)[?&][\w-]*(?:sig|sign|signature|token|secret|password|credential|api[_-]?key|access[_-]?key|hmac|jwt|auth)_*=`)
)

// Redact removes passwords and queries, which may be signatures, from the URLs in a message.
// It is not for transcripts, whose URLs are only words.
func Redact(message string) string {
	if !strings.Contains(message, "://") {
		return message
	}
	message = cutUserInURL.ReplaceAllString(userInURL.ReplaceAllString(message, "$1"), `$1..."`)
	var redacted strings.Builder
	start := 0
	for _, next := range append(nextURL.FindAllStringIndex(message, -1), []int{len(message)}) {
		redacted.WriteString(queryInURL.ReplaceAllString(message[start:next[0]], "$1?..."))
		start = next[0]
	}
	return redacted.String()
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

// PublicName returns what may stand for a file in a key or a batch: a path as it
// is, and a URL without its login and its query.
//
// Parameters that are not known to sign the URL may tell files apart, or be a
// secret, so they become a tilde and their digest. Thus files keep distinct names,
// and a URL that is signed anew keeps its own.
func PublicName(path string) string {
	if !IsURL(path) {
		return path
	}
	if strings.Contains(path, "@") {
		path = userInURL.ReplaceAllString(path, "$1")
	}
	name, query, found := strings.Cut(path, "?")
	if !found || hasPlainKey(path) {
		return path
	}
	others := strings.Join(slices.DeleteFunc(strings.Split(query, "&"), func(parameter string) bool {
		return signing.MatchString(parameter) || delivery.MatchString(parameter)
	}), "&")
	if others == "" {
		return name
	}
	digest := sha256.Sum256([]byte(others))
	return fmt.Sprintf("%s~%x", name, digest[:8])
}

// HasSecret reports whether a text is one URL with a login or a signature, as opposed to an ordinary link or a sentence.
func HasSecret(text string) bool {
	if !IsURL(text) || strings.ContainsAny(text, " \t\n") {
		return false
	}
	return strings.Contains(text, "@") && userInURL.MatchString(text) || strings.Contains(text, "?") && signature.MatchString(text)
}

var control = regexp.MustCompile(`[\x00-\x1f\x7f]`)

// Printable writes the control characters of a path, or of a message of one line that names paths, as escapes such as \n and \x1b.
func Printable(text string) string {
	return control.ReplaceAllStringFunc(text, func(char string) string {
		switch char {
		case "\n":
			return `\n`
		case "\t":
			return `\t`
		default:
			return fmt.Sprintf(`\x%02x`, char)
		}
	})
}
