package storage

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

var errHubPath = permanent{errors.New("write it as hf://datasets/OWNER/NAME/PATH, with @REVISION after the name if need be")}

// hub is the service of hf://, which reads the datasets of the Hugging Face Hub in place.
type hub struct {
	follower   *follower
	endpoint   *url.URL
	whenDenied string
}

func newHub(c *client) (service, error) {
	endpoint, err := parseEndpoint(cmp.Or(variable("HF_ENDPOINT"), "https://huggingface.co"), "HF_ENDPOINT")
	if err != nil {
		return nil, err
	}
	h := &hub{endpoint: endpoint, whenDenied: "the dataset is missing, private or gated: check its name, and set HF_TOKEN"}
	token := hubToken()
	if token != "" {
		h.whenDenied = "check that the token is valid, and that its owner has accepted the dataset's terms"
	}
	h.follower = newFollower(c, func(request *http.Request) error {
		// The files lie on other hosts, some of them subdomains, and their URLs are signed.
		if token != "" && request.URL.Scheme == endpoint.Scheme && request.URL.Host == endpoint.Host {
			request.Header.Set("Authorization", "Bearer "+token)
		}
		return nil
	})
	h.follower.expectsRedirects.Store(true)
	return h, nil
}

// hubToken returns the variable's token, or else the one that hf auth login has saved.
func hubToken() string {
	home, _ := os.UserHomeDir()
	folder := cmp.Or(variable("HF_HOME"), filepath.Join(cmp.Or(variable("XDG_CACHE_HOME"), filepath.Join(home, ".cache")), "huggingface"))
	saved, _ := os.ReadFile(cmp.Or(variable("HF_TOKEN_PATH"), filepath.Join(folder, "token"))) // A public dataset needs none.
	return cmp.Or(variable("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"), trimmed(string(saved)))
}

// A hubPath is a file or folder of one revision of a dataset.
type hubPath struct{ dataset, revision, path string }

// The Hub's own branches have slashes in their names. In any other, a slash is written %2F.
var hubKey = regexp.MustCompile(`(?s)^([\w.-]+/[\w.-]+)(?:@(refs/(?:convert|pr)/[^/]+|[^/]+))?(?:/(.*))?$`)

func parseHubPath(key string) (hubPath, error) {
	parts := hubKey.FindStringSubmatch(key)
	if parts == nil {
		return hubPath{}, errHubPath
	}
	revision, err := url.PathUnescape(cmp.Or(parts[2], "main"))
	if err != nil {
		return hubPath{}, errHubPath
	}
	if revision == "~parquet" {
		revision = "refs/convert/parquet"
	}
	return hubPath{parts[1], url.PathEscape(revision), strings.TrimSuffix(parts[3], "/")}, nil
}

func (h *hub) get(ctx context.Context, part filePart) (*http.Response, error) {
	at, err := parseHubPath(part.key)
	if err != nil {
		return nil, err
	}
	if at.path == "" {
		return nil, errFolder
	}
	response, err := h.follower.get(ctx, fmt.Sprintf("%s/datasets/%s/resolve/%s/%s", h.endpoint, at.dataset, at.revision, escapeKey(at.path)), part)
	return response, h.explain(err)
}

var nextLink = regexp.MustCompile(`<([^>]*)>\s*;\s*rel="?next`)

// listPage takes the address of the next page for a cursor.
func (h *hub) listPage(ctx context.Context, folder remotePath, cursor string) (listed page, err error) {
	at, err := parseHubPath(folder.key)
	if err != nil {
		return page{}, err
	}
	first := strings.TrimSuffix(fmt.Sprintf("%s/api/datasets/%s/tree/%s/%s", h.endpoint, at.dataset, at.revision, escapeKey(at.path)), "/")
	response, _, err := h.follower.follow(ctx, cmp.Or(cursor, first), http.Header{})
	if err != nil {
		return page{}, h.explain(err)
	}
	var found []struct{ Type, Path, OID string }
	if err := decodePage(response, json.Unmarshal, &found); err != nil {
		return page{}, err
	}
	for _, entry := range found {
		name := entry.Path[strings.LastIndexByte(entry.Path, '/')+1:]
		if entry.Type == "directory" {
			name += "/"
		}
		listed.members = append(listed.members, member{name, entry.OID})
	}
	// Only the link's query is taken, since a mirror passes on the links of the Hub itself.
	if link := nextLink.FindStringSubmatch(response.Header.Get("Link")); link != nil {
		_, query, _ := strings.Cut(link[1], "?")
		listed.next = first + "?" + query
	}
	return listed, nil
}

// explain keeps a wrong dataset or revision from passing for so many missing files.
func (h *hub) explain(err error) error {
	if refused, ok := errors.AsType[*refusal](err); ok && refused.status == http.StatusNotFound {
		switch refused.header.Get("X-Error-Code") {
		case "RepoNotFound":
			return permanent{errors.New("the Hub has no such dataset, or the token may not read it")}
		case "RevisionNotFound":
			return permanent{errors.New("the dataset has no such revision")}
		}
	}
	return explain(err, h.whenDenied)
}
