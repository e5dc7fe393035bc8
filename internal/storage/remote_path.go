package storage

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// A remotePath is a URL as it is compared and sent: host may be a bucket or a container, and key has no escapes.
type remotePath struct {
	scheme, host, key string
	// address is the URL as it was written.
	address string
}

func parseRemotePath(address string) (remotePath, error) {
	scheme, rest, _ := strings.Cut(address, "://")
	host, key, _ := strings.Cut(rest, "/")
	switch scheme = strings.ToLower(scheme); scheme {
	case "s3", "gs", "az":
		if host == "" || strings.ContainsAny(host, "@:?#%\\ ") {
			return remotePath{}, fmt.Errorf("write it as %s://bucket/key, with credentials in the store's variables", scheme)
		}
	case "hf":
		if host != "datasets" {
			return remotePath{}, errHubPath
		}
	case "http", "https":
		u, err := url.Parse(address)
		if err != nil || u.Host == "" {
			return remotePath{}, errors.New("it is not a valid URL: it needs a host, and a % in a name is written %25")
		}
		usualPort := map[string]string{"http": ":80", "https": ":443"}[scheme]
		host, key = strings.TrimSuffix(strings.ToLower(u.Host), usualPort), strings.TrimPrefix(u.Path, "/")
	default:
		return remotePath{}, fmt.Errorf("%s:// is not supported: use s3://, gs://, az://, hf://, https://, http:// or a path", scheme)
	}
	return remotePath{scheme, host, key, address}, nil
}

func (p remotePath) isHTTP() bool { return p.scheme == "http" || p.scheme == "https" }

// prefix returns what the keys of a folder's members start with.
func (p remotePath) prefix() string {
	if p.key == "" || strings.HasSuffix(p.key, "/") {
		return p.key
	}
	return p.key + "/"
}

// holds reports whether another path lies at or under p. A server may resolve "..", so no key with one does.
func (p remotePath) holds(other remotePath) bool {
	segments := strings.FieldsFunc(other.key, func(c rune) bool { return c == '/' || c == '\\' || c == ';' })
	name := strings.TrimSuffix(p.key, "/")
	isRevision := p.scheme == "hf" && strings.Count(name, "/") == 1 && strings.HasPrefix(other.key, name+"@")
	return other.scheme == p.scheme && other.host == p.host && !slices.Contains(segments, "..") &&
		(isRevision || strings.HasPrefix(other.key+"/", p.prefix()))
}
