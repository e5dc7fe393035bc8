package storage

import (
	"errors"
	"fmt"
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
	if !strings.EqualFold(scheme, "s3") {
		name = (&url.URL{Path: name}).EscapedPath()
		if i := strings.IndexByte(rest, '?'); i >= 0 {
			rest, query = rest[:i], rest[i:]
		}
	}
	host, folder, _ := strings.Cut(rest, "/")
	return scheme + "://" + host + path.Join("/", folder, name) + query
}

// A place is a URL as it is compared and sent: host is a bucket in S3, and key has no escapes.
type place struct {
	scheme, host, key string
}

func parsePlace(address string) (place, error) {
	scheme, rest, _ := strings.Cut(address, "://")
	switch scheme = strings.ToLower(scheme); scheme {
	case "s3":
		bucket, key, _ := strings.Cut(rest, "/")
		if bucket == "" || strings.Contains(bucket, "@") {
			return place{}, errors.New("write it as s3://bucket/key, with credentials in the AWS variables")
		}
		return place{scheme, bucket, key}, nil
	case "http", "https":
		u, err := url.Parse(address)
		if err != nil || u.Host == "" {
			return place{}, errors.New("it is not a valid URL: it needs a host, and a % in a name is written %25")
		}
		usualPort := map[string]string{"http": ":80", "https": ":443"}[scheme]
		return place{scheme, strings.TrimSuffix(strings.ToLower(u.Host), usualPort), strings.TrimPrefix(u.Path, "/")}, nil
	default:
		return place{}, fmt.Errorf("%s:// is not supported: use s3://, https://, http:// or a path", scheme)
	}
}

// holds reports whether p lies at or under the folder. A server may resolve "..", so no key with one does.
func (folder place) holds(p place) bool {
	prefix := strings.TrimSuffix(folder.key, "/")
	segments := strings.FieldsFunc(p.key, func(c rune) bool { return c == '/' || c == '\\' || c == ';' })
	return p.scheme == folder.scheme && p.host == folder.host && !slices.Contains(segments, "..") &&
		(prefix == "" || strings.HasPrefix(p.key+"/", prefix+"/"))
}
