package storage

import (
	"context"
	"errors"
	"fmt"
	"net/http"
)

// web is the service of http:// and https://.
type web struct{ follower *follower }

func newWeb(c *client, parseAllowed func(address string) (remotePath, error)) *web {
	return &web{newFollower(c, func(request *http.Request) error {
		if _, err := parseAllowed(request.URL.String()); err != nil {
			return permanent{fmt.Errorf("it redirects to %s, and %w", request.URL, err)}
		}
		return nil
	})}
}

func (w *web) get(ctx context.Context, part filePart) (*http.Response, error) {
	response, err := w.follower.get(ctx, part.address, part)
	return response, explain(err, "check the URL's password or signature")
}

func (*web) listPage(context.Context, remotePath, string) (page, error) {
	return page{}, permanent{errors.New("HTTP cannot list a folder: name its files in a manifest")}
}
