package storage

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

// variable returns the first of these variables that is set.
func variable(names ...string) (value string) {
	for _, name := range names {
		value = cmp.Or(value, trimmed(os.Getenv(name)))
	}
	return value
}

// trimmed drops the byte order mark and the line end that a value has if it was made of a file.
func trimmed(value string) string { return strings.TrimSpace(strings.TrimPrefix(value, "\ufeff")) }

func boolVariable(name string) (bool, error) {
	value, err := strconv.ParseBool(cmp.Or(variable(name), "false"))
	if err != nil {
		return false, errors.New(name + " must be true or false")
	}
	return value, nil
}

// parseEndpoint returns the URL of a server, without a slash at its end. setting is what the user knows it as.
func parseEndpoint(address, setting string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimRight(address, "/"))
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || u.RawQuery != "" {
		return nil, fmt.Errorf("%s must be a scheme and a host, such as http://127.0.0.1:9000", setting)
	}
	return u, nil
}

// escapeKey escapes all of a key but its slashes and the characters that no server takes for anything else.
func escapeKey(key string) string {
	return strings.ReplaceAll(strings.ReplaceAll(url.QueryEscape(key), "+", "%20"), "%2F", "/")
}

// encodeQuery writes a space as %20, since not all stores take a plus for one.
func encodeQuery(query url.Values) string { return strings.ReplaceAll(query.Encode(), "+", "%20") }

var errNoCredentials = errors.New("cannot get credentials")

// credentialsError describes a failure to get or renew credentials. It keeps only the cause's text,
// as a missing file of tokens would pass for a missing file of data.
func credentialsError(cause error, passes bool, mend string) error {
	text := pathname.Printable(strings.Join(strings.Fields(cause.Error()), " "))
	err := fmt.Errorf("%w: %.600s: %s", errNoCredentials, text, mend)
	if _, isOutage := errors.AsType[*url.Error](cause); passes || isOutage && !isPermanent(cause) {
		return err
	}
	return permanent{err}
}
