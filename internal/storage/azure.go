package storage

import (
	"context"
	"encoding/xml"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// azureVersion is the first version of the Blob API whose listings can hold any name.
const azureVersion = "2021-06-08"

// azure is the service of az://, in one storage account.
type azure struct {
	client *client
	*azureAccount
}

func newAzure(c *client) (service, error) {
	account, err := loadAzureAccount()
	return &azure{c, account}, err
}

func (a *azure) get(ctx context.Context, part filePart) (*http.Response, error) {
	return a.send(ctx, escapeKey(part.host+"/"+part.key), url.Values{}, part.header())
}

// An azureName is escaped if XML cannot hold it.
type azureName struct {
	Text    string `xml:",chardata"`
	Encoded bool   `xml:",attr"`
}

func (n azureName) within(folder remotePath) string {
	if plain, err := url.PathUnescape(n.Text); err == nil && n.Encoded {
		n.Text = plain
	}
	return strings.TrimPrefix(n.Text, folder.prefix())
}

func (a *azure) listPage(ctx context.Context, folder remotePath, cursor string) (page, error) {
	query := url.Values{"restype": {"container"}, "comp": {"list"}, "delimiter": {"/"}}
	if folder.key != "" {
		query.Set("prefix", folder.prefix())
	}
	if cursor != "" {
		query.Set("marker", cursor)
	}
	response, err := a.send(ctx, escapeKey(folder.host), query, http.Header{})
	if err != nil {
		return page{}, err
	}
	var found struct {
		XMLName xml.Name `xml:"EnumerationResults"`
		Blobs   []struct {
			Name azureName
			ETag string `xml:"Properties>Etag"`
		} `xml:"Blobs>Blob"`
		Folders    []azureName `xml:"Blobs>BlobPrefix>Name"`
		NextMarker string
	}
	err = decodePage(response, xml.Unmarshal, &found)
	listed := page{next: found.NextMarker}
	for _, blob := range found.Blobs {
		listed.members = append(listed.members, member{blob.Name.within(folder), blob.ETag})
	}
	for _, name := range found.Folders {
		listed.members = append(listed.members, member{name: name.within(folder)})
	}
	return listed, err
}

func (a *azure) send(ctx context.Context, path string, query url.Values, header http.Header) (*http.Response, error) {
	request, err := newGet(ctx, a.endpoint+"/"+path, header)
	if err != nil {
		return nil, err
	}
	request.URL.RawQuery = encodeQuery(query)
	header.Set("X-Ms-Version", azureVersion)
	header.Set("X-Ms-Date", time.Now().UTC().Format(http.TimeFormat))
	if a.authorize != nil {
		if err := a.authorize(request); err != nil {
			return nil, err
		}
	}
	response, err := a.client.send(request)
	// Azure does not admit to an anonymous reader that a private blob exists.
	if refused, ok := errors.AsType[*refusal](err); ok && (refused.code() == "ResourceNotFound" || refused.code() == "PublicAccessNotPermitted") && a.authorize == nil {
		return nil, permanent{denial{errors.New(refused.Error() + ": " + a.whenDenied)}}
	}
	return response, explain(err, a.whenDenied)
}
