// Package pathname handles the names of files, which are paths or URLs, and opens none.
//
// [Resolve] makes a name absolute. A URL may hold a password or a signature, so
// every message that may name one goes through [Redact], and every key or text
// of a batch through [PublicName]. [Printable] keeps a path on one line.
package pathname

import (
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// IsURL reports whether path names something on a server.
func IsURL(path string) bool {
	scheme, _, found := strings.Cut(path, "://")
	return found && !strings.Contains(scheme, "/")
}

// hasPlainKey reports whether a URL is a store's, which has no escapes and no query, so that its key may hold any character.
func hasPlainKey(address string) bool {
	scheme, _, _ := strings.Cut(address, "://")
	return slices.Contains([]string{"s3", "gs", "az", "hf"}, strings.ToLower(scheme))
}

// Resolve makes name absolute, starting at the folder base if it is relative.
// A relative name is a file's name as it stands, also under a URL: it needs no escapes.
func Resolve(base, name string) string {
	switch {
	case filepath.IsAbs(name) || IsURL(name):
		return name
	case !IsURL(base):
		return filepath.Join(base, name)
	}
	scheme, rest, _ := strings.Cut(base, "://")
	query := ""
	if !hasPlainKey(base) {
		name = (&url.URL{Path: name}).EscapedPath()
		if i := strings.IndexByte(rest, '?'); i >= 0 {
			rest, query = rest[:i], rest[i:]
		}
	}
	host, folder, _ := strings.Cut(rest, "/")
	return scheme + "://" + host + path.Join("/", folder, name) + query
}
