package storage

import (
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

// emptyBodyHash is the SHA-256 of no bytes, which a signature covers.
const emptyBodyHash = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

// s3 is the service of s3://.
type s3 struct {
	client *client
	signer *v4.Signer
	// settings is read again when its keys have expired, since some tools renew them by writing the profile.
	settings atomic.Pointer[s3Settings]
	// regions has the region of each bucket that has said that it lies in another.
	regions sync.Map
}

func newS3(c *client) (service, error) {
	settings, err := loadS3Settings()
	if err != nil {
		return nil, err
	}
	if settings.authorities != nil {
		c = c.trusting(settings.authorities)
	}
	s := &s3{client: c, signer: v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })}
	s.settings.Store(settings)
	return s, nil
}

func (s *s3) get(ctx context.Context, part filePart) (*http.Response, error) {
	response, err := s.send(ctx, part.host, escapeKey(part.key), part.header())
	if refused, ok := errors.AsType[*refusal](err); ok && refused.code() == "AccessDenied" {
		// S3 denies a missing key unless the whole bucket may be listed, so under a policy for a prefix only a listing can tell.
		found, listErr := s.list(ctx, part.host, url.Values{"prefix": {part.key}, "max-keys": {"1"}})
		if listErr == nil && (len(found.Contents) == 0 || found.decoded(found.Contents[0].Key) != part.key) {
			return nil, permanent{fs.ErrNotExist}
		}
	}
	return response, explain(err, s.settings.Load().whenDenied)
}

func (s *s3) listPage(ctx context.Context, folder remotePath, cursor string) (listed page, err error) {
	query := url.Values{"prefix": {folder.prefix()}, "delimiter": {"/"}}
	if cursor != "" {
		query.Set("continuation-token", cursor)
	}
	found, err := s.list(ctx, folder.host, query)
	if err != nil {
		return page{}, explain(err, s.settings.Load().whenDenied)
	}
	if found.IsTruncated && found.NextContinuationToken == "" {
		return page{}, permanent{errors.New("the server cuts its listing short, and does not say how it goes on: name the files in a manifest")}
	}
	for _, object := range append(found.Contents, found.CommonPrefixes...) {
		key := found.decoded(cmp.Or(object.Key, object.Prefix))
		listed.members = append(listed.members, member{strings.TrimPrefix(key, folder.prefix()), object.ETag})
	}
	if found.IsTruncated {
		listed.next = found.NextContinuationToken
	}
	return listed, nil
}

type s3Listing struct {
	XMLName                             xml.Name
	Contents, CommonPrefixes            []struct{ Key, Prefix, ETag string }
	EncodingType, NextContinuationToken string
	IsTruncated                         bool
}

// decoded undoes the escapes with which a listing carries keys that XML cannot.
func (l *s3Listing) decoded(key string) string {
	if plain, err := url.QueryUnescape(key); err == nil && l.EncodingType == "url" {
		return plain
	}
	return key
}

func (s *s3) list(ctx context.Context, bucket string, query url.Values) (*s3Listing, error) {
	query.Set("list-type", "2")
	query.Set("encoding-type", "url")
	response, err := s.send(ctx, bucket, "?"+encodeQuery(query), http.Header{})
	if err != nil {
		return nil, err
	}
	var found s3Listing
	if err := decodePage(response, xml.Unmarshal, &found); err != nil {
		return nil, err
	}
	if !strings.HasPrefix(found.XMLName.Local, "List") {
		return nil, permanent{errors.New("the server's reply is no listing, so check its address")}
	}
	return &found, nil
}

// send asks a bucket for an escaped key or a query. It asks once more if the refusal was for the region, or for keys that have been renewed.
func (s *s3) send(ctx context.Context, bucket, rest string, header http.Header) (*http.Response, error) {
	settings := s.settings.Load()
	known, _ := s.regions.Load(bucket)
	region, _ := known.(string)
	region = cmp.Or(region, settings.region)
	response, err := s.sendTo(ctx, settings, region, settings.bucketURL(bucket, region)+rest, header.Clone())
	refused, ok := errors.AsType[*refusal](err)
	if !ok {
		return response, err
	}
	switch named := regionIn(refused); {
	case named != "" && named != region:
		region = named
		s.regions.Store(bucket, region)
	case refused.code() == "ExpiredToken":
		if settings, err = loadS3Settings(); err != nil {
			return nil, err
		}
		s.settings.Store(settings)
	default:
		return nil, err
	}
	return s.sendTo(ctx, settings, region, settings.bucketURL(bucket, region)+rest, header)
}

var (
	regionName  = regexp.MustCompile(`^[\w-]{1,40}$`)
	regionInXML = regexp.MustCompile(`<Region>([^<]*)</Region>`)
)

// regionIn returns the region in which a refusal says that its bucket lies. That becomes part of a host's name, and so is checked.
func regionIn(refused *refusal) string {
	region := refused.header.Get("X-Amz-Bucket-Region")
	if found := regionInXML.FindSubmatch(refused.body); region == "" && found != nil {
		region = string(found[1])
	}
	return regionName.FindString(region)
}

func (s *s3) sendTo(ctx context.Context, settings *s3Settings, region, address string, header http.Header) (*http.Response, error) {
	// A proxy may change this header, so it is left out of the signature.
	header.Del("Accept-Encoding")
	request, err := newGet(ctx, address, header)
	if err != nil {
		return nil, err
	}
	if settings.requesterPays {
		header.Set("X-Amz-Request-Payer", "requester")
	}
	if settings.credentials == nil {
		return s.client.send(request)
	}
	keys, err := settings.credentials.Retrieve(ctx)
	if err != nil {
		return nil, credentialsError(err, awsFaultPasses(err), settings.whenUnsigned)
	}
	header.Set("X-Amz-Content-Sha256", emptyBodyHash)
	if err := s.signer.SignHTTP(ctx, keys, request, emptyBodyHash, "s3", region, time.Now()); err != nil {
		return nil, permanent{fmt.Errorf("cannot sign the request: %w", err)}
	}
	return s.client.send(request)
}
