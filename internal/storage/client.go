package storage

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// idleConnections is enough for all the reads that a large worker has in flight.
	idleConnections = 4096
	// errorPageBytes of a refusal are read, for its code, and so that its connection can be used again.
	errorPageBytes = 4 << 10
	maxPageBytes   = 64 << 20
	// longestHold keeps one absurd Retry-After from shutting a daemon out for good.
	longestHold = time.Hour
)

// A client sends single requests, and follows no redirect. It sends none to a host that has asked for a pause.
type client struct {
	transport *http.Transport
	requests  *atomic.Int64
	// holds has the latest *hold of each host that has asked for one.
	holds sync.Map
}

func newClient(requests *atomic.Int64, idleTimeout time.Duration) *client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = idleConnections, idleConnections
	transport.DisableCompression = true
	// HTTP/2 would send every further attempt down a connection that a gateway has lost.
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: idleTimeout, PingTimeout: idleTimeout}
	return &client{transport: transport, requests: requests}
}

// trusting returns a client that accepts only the certificates of these authorities.
func (c *client) trusting(authorities *x509.CertPool) *client {
	transport := c.transport.Clone()
	transport.TLSClientConfig = &tls.Config{RootCAs: authorities}
	return &client{transport: transport, requests: c.requests}
}

// newGet returns a request that takes over header.
func newGet(ctx context.Context, address string, header http.Header) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, permanent{err}
	}
	request.Header = header
	return request, nil
}

// send returns a success, a [*hold], a [*refusal] for the caller to explain, or a fault of the connection.
func (c *client) send(request *http.Request) (*http.Response, error) {
	if held, ok := c.holds.Load(request.URL.Host); ok && time.Now().Before(held.(*hold).until) {
		return nil, held.(*hold)
	}
	c.requests.Add(1)
	response, err := c.transport.RoundTrip(request)
	if err != nil || response.StatusCode == http.StatusOK || response.StatusCode == http.StatusPartialContent {
		return response, err
	}
	defer response.Body.Close()
	refused := &refusal{status: response.StatusCode, header: response.Header}
	refused.body, _ = io.ReadAll(io.LimitReader(response.Body, errorPageBytes))
	if pause := pauseAsked(response.Header); pause > 0 && refused.passes() {
		held := &hold{refused.status, pause.Round(time.Second), time.Now().Add(min(pause, longestHold))}
		c.holds.Store(request.URL.Host, held)
		return nil, held
	}
	return nil, refused
}

// decodePage reads a page of a listing with a decoder such as json.Unmarshal, and closes it.
func decodePage(response *http.Response, decode func([]byte, any) error, into any) error {
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxPageBytes))
	if err != nil {
		return fmt.Errorf("the listing was cut short: %w", err)
	}
	if err := decode(body, into); err != nil {
		// Only the text is kept, as an io.EOF would pass for the end of a file.
		return permanent{fmt.Errorf("the server's reply is no listing, so check its address: %.100s", err.Error())}
	}
	return nil
}

// A hold is a server's wish to be left alone for a while.
type hold struct {
	status int
	pause  time.Duration
	until  time.Time
}

func (h *hold) Error() string {
	return fmt.Sprintf("the server answered %d %s, and asked for a pause of %v", h.status, http.StatusText(h.status), h.pause)
}

// spentLimit matches the header with which the Hugging Face Hub says that no requests remain for some seconds.
var spentLimit = regexp.MustCompile(`;\s*r=0\s*;\s*t=(\d+)`)

func pauseAsked(header http.Header) time.Duration {
	asked := header.Get("Retry-After")
	if limit := spentLimit.FindStringSubmatch(header.Get("RateLimit")); asked == "" && limit != nil {
		asked = limit[1]
	}
	if seconds, err := strconv.ParseUint(asked, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	until, err := http.ParseTime(asked)
	if err != nil {
		return 0
	}
	if now, err := http.ParseTime(header.Get("Date")); err == nil {
		return until.Sub(now) // The server's clock may differ from ours.
	}
	return time.Until(until)
}

// A refusal is a reply that is no success.
type refusal struct {
	status int
	header http.Header
	body   []byte
}

var xmlCode = regexp.MustCompile(`<Code>([\w.]{1,60})</Code>`)

// code returns the name that S3 or Azure gives to the refusal. The rest of the body may quote a key, and is never shown.
func (r *refusal) code() string {
	if found := xmlCode.FindSubmatch(r.body); found != nil {
		return string(found[1])
	}
	return http.StatusText(r.status)
}

func (r *refusal) Error() string { return fmt.Sprintf("the server answered %d %s", r.status, r.code()) }

// passes reports whether another attempt may succeed.
func (r *refusal) passes() bool {
	return r.status == http.StatusRequestTimeout || r.status == http.StatusTooManyRequests || r.code() == "RequestTimeout" ||
		r.status >= http.StatusInternalServerError && r.status != http.StatusNotImplemented
}

// A denial is not [fs.ErrPermission], which would blame the file for credentials that may only have expired.
type denial struct{ error }

// explain turns a [*refusal] into what it means for the reader, and returns any other error as it is.
func explain(err error, whenDenied string) error {
	r, ok := errors.AsType[*refusal](err)
	switch {
	case !ok || r.passes():
		return err
	case r.status == http.StatusNotFound || r.status == http.StatusGone:
		return permanent{fmt.Errorf("%w: %w", fs.ErrNotExist, err)}
	case r.status == http.StatusRequestedRangeNotSatisfiable:
		return errPastEnd
	case r.status == http.StatusUnauthorized || r.status == http.StatusForbidden:
		return permanent{denial{fmt.Errorf("%w: %s", err, whenDenied)}}
	default:
		return permanent{err}
	}
}
