package storage

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
)

const (
	gcsRoleVariable     = "SPEECHFEED_GS_INSTANCE_ROLE"
	gcsEndpointVariable = "SPEECHFEED_GS_ENDPOINT"
	gcsEmulatorVariable = "STORAGE_EMULATOR_HOST"
	gcsScope            = "https://www.googleapis.com/auth/devstorage.read_only"
	// gcsLoginScope is the only one under which a federated or impersonating login may get a token.
	gcsLoginScope = "https://www.googleapis.com/auth/cloud-platform"
)

// gcs is the service of gs://, through Google Cloud Storage's JSON API.
type gcs struct {
	client   *client
	endpoint string
	// tokens is nil for anonymous requests.
	tokens *sharedTokens
	// project pays for the requests, if it is set.
	project    string
	whenDenied string
}

func newGCS(c *client) (service, error) {
	name, address := gcsEndpointVariable, cmp.Or(variable(gcsEndpointVariable), "https://storage.googleapis.com")
	emulator := variable(gcsEmulatorVariable)
	if emulator != "" {
		name, address = gcsEmulatorVariable, emulator
		if !strings.Contains(address, "://") {
			address = "http://" + address // Google's own clients take it so.
		}
	}
	endpoint, err := parseEndpoint(address, name)
	if err != nil {
		return nil, err
	}
	g := &gcs{client: c, endpoint: endpoint.String(), project: variable("GOOGLE_CLOUD_QUOTA_PROJECT")}
	if emulator != "" {
		g.whenDenied = "an emulator is sent no credentials: name a server that needs them in " + gcsEndpointVariable + " instead"
		return g, nil
	}
	return g, g.findCredentials()
}

// findCredentials looks where Google's own search does, which cannot be kept from asking the metadata address.
func (g *gcs) findCredentials() error {
	useRole, err := boolVariable(gcsRoleVariable)
	if err != nil {
		return err
	}
	home, _ := os.UserHomeDir()
	named := variable("GOOGLE_APPLICATION_CREDENTIALS")
	path := cmp.Or(named, filepath.Join(cmp.Or(variable("CLOUDSDK_CONFIG"), filepath.Join(home, ".config", "gcloud")), "application_default_credentials.json"))
	content, err := os.ReadFile(path)
	switch isMissing := named == "" && errors.Is(err, fs.ErrNotExist); {
	case isMissing && useRole:
		g.tokens, g.whenDenied = &sharedTokens{source: google.ComputeTokenSource("", gcsScope)}, "check the service account of this machine or pod"
		return nil
	case isMissing:
		g.whenDenied = "no credentials were found: run gcloud auth application-default login, " +
			"or set GOOGLE_APPLICATION_CREDENTIALS, or " + gcsRoleVariable + "=true"
		return nil
	case err == nil:
		g.tokens, err = googleTokens([]byte(trimmed(string(content))))
	}
	g.whenDenied = "check the account in " + path
	if err != nil {
		return credentialsError(err, false, g.whenDenied)
	}
	return nil
}

func googleTokens(file []byte) (*sharedTokens, error) {
	var described struct{ Type google.CredentialsType }
	if json.Unmarshal(file, &described) != nil {
		return nil, errors.New("the file is not JSON")
	}
	scope := gcsLoginScope
	if described.Type == google.ServiceAccount {
		scope = gcsScope
	}
	ctx := context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Timeout: loginTimeout})
	found, err := google.CredentialsFromJSONWithType(ctx, file, described.Type, scope)
	if err != nil {
		return nil, err
	}
	return &sharedTokens{source: found.TokenSource}, nil
}

func (g *gcs) get(ctx context.Context, part filePart) (*http.Response, error) {
	return g.send(ctx, part.host, "/"+url.PathEscape(part.key), url.Values{"alt": {"media"}}, part.header())
}

func (g *gcs) listPage(ctx context.Context, folder remotePath, cursor string) (page, error) {
	query := url.Values{"prefix": {folder.prefix()}, "delimiter": {"/"}, "fields": {"items(name,generation),prefixes,nextPageToken"}}
	if cursor != "" {
		query.Set("pageToken", cursor)
	}
	response, err := g.send(ctx, folder.host, "", query, http.Header{})
	if err != nil {
		return page{}, err
	}
	var found struct {
		Items         []struct{ Name, Generation string }
		Prefixes      []string
		NextPageToken string
	}
	err = decodePage(response, json.Unmarshal, &found)
	listed := page{next: found.NextPageToken}
	for _, item := range found.Items {
		listed.members = append(listed.members, member{strings.TrimPrefix(item.Name, folder.prefix()), item.Generation})
	}
	for _, name := range found.Prefixes {
		listed.members = append(listed.members, member{name: strings.TrimPrefix(name, folder.prefix())})
	}
	return listed, err
}

func (g *gcs) send(ctx context.Context, bucket, object string, query url.Values, header http.Header) (*http.Response, error) {
	if g.project != "" {
		query.Set("userProject", g.project)
	}
	request, err := newGet(ctx, fmt.Sprintf("%s/storage/v1/b/%s/o%s?%s", g.endpoint, url.PathEscape(bucket), object, encodeQuery(query)), header)
	if err != nil {
		return nil, err
	}
	if g.tokens != nil {
		token, err := g.tokens.get(ctx)
		if err != nil {
			// The library keeps only the text of most faults, so all but a plain refusal are tried again.
			refused, ok := errors.AsType[*oauth2.RetrieveError](err)
			return nil, credentialsError(err, !ok || (&refusal{status: refused.Response.StatusCode}).passes(), g.whenDenied)
		}
		token.SetAuthHeader(request)
	}
	response, err := g.client.send(request)
	if refused, ok := errors.AsType[*refusal](err); ok && strings.Contains(string(refused.body), "requester pays") {
		return nil, permanent{fmt.Errorf("%w: the bucket's requester pays, so name a project in GOOGLE_CLOUD_QUOTA_PROJECT", err)}
	}
	return response, explain(err, g.whenDenied)
}
