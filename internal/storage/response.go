package storage

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"net/http"
)

// maxUnranged bounds what is read and thrown away for a server that ignores Range.
const maxUnranged = 16 << 20

var (
	errPastEnd = permanent{errors.New("the range lies past the file's end")}
	errNoRange = permanent{fmt.Errorf("the server ignores Range requests, so it can serve only the first %d MiB of a file: "+
		"use one that supports them, or copy the data", maxUnranged>>20)}
)

// readPart fills p with a part of a file, up to the file's end. After an error, n bytes of it are right all the same.
func readPart(ctx context.Context, server service, part filePart, p []byte, onData func(bytes int)) (n int, info Info, err error) {
	response, err := server.get(ctx, part)
	if err != nil {
		return 0, Info{}, err
	}
	defer response.Body.Close()
	first, size, err := placeOf(response, part)
	if err != nil {
		return 0, Info{}, err
	}
	// Some stores answer a range that goes past the end with the whole file, but serve one that does not.
	if first < part.offset && size >= 0 && part.offset+part.length > size {
		if part.offset >= size {
			return 0, Info{}, errPastEnd
		}
		response.Body.Close()
		part.length = size - part.offset
		return readPart(ctx, server, part, p[:part.length], onData)
	}
	var body io.Reader = countingReader{response.Body, onData}
	if first < part.offset || size < 0 {
		if body, size, err = skipTo(body, part.offset, size); err != nil {
			return 0, Info{}, err
		}
	}
	info.Size = size
	if size > 0 { // An empty file is often a 416, which has no version.
		info.Modified = versionIn(response)
	}
	want := max(0, min(part.length, size-part.offset))
	if n, err = io.ReadFull(body, p[:want]); err != nil {
		return n, info, fmt.Errorf("the body was cut short at %d of %d bytes: %w", n, want, err)
	}
	return n, info, nil
}

// placeOf returns where in the file a reply starts, and the file's size or -1. The reply is the part or the whole file.
func placeOf(response *http.Response, part filePart) (first, size int64, err error) {
	span := response.Header.Get("Content-Range")
	switch {
	case span == "" && response.StatusCode == http.StatusPartialContent:
		return 0, 0, permanent{errors.New("the server sent a part of the file without saying which")}
	case span == "" && response.ContentLength < 0 && response.TransferEncoding == nil && response.ProtoMajor == 1:
		return 0, 0, permanent{errors.New("the server sends no length, so a body that was cut short would pass for a whole one")}
	case span == "":
		return 0, response.ContentLength, nil
	}
	var last int64
	_, err = fmt.Sscanf(span, "bytes %d-%d/%d", &first, &last, &size)
	isPart, isWhole := first == part.offset && last >= min(part.offset+part.length, size)-1, first == 0 && last == size-1
	if err != nil || size < 0 || !isPart && !isWhole {
		return 0, 0, permanent{fmt.Errorf("the server answered a request for %d bytes from %d with the range %.60q", part.length, part.offset, span)}
	}
	return first, size, nil
}

// countingReader reports each part of a body as it comes.
type countingReader struct {
	io.Reader
	onRead func(bytes int)
}

func (a countingReader) Read(p []byte) (int, error) {
	n, err := a.Reader.Read(p)
	a.onRead(n)
	return n, err
}

// skipTo finds offset in a body that is the whole file, and the file's size if that was not stated.
func skipTo(body io.Reader, offset, statedSize int64) (rest io.Reader, size int64, err error) {
	if offset > maxUnranged {
		return nil, 0, errNoRange
	}
	size = statedSize
	if size < 0 {
		whole, err := io.ReadAll(io.LimitReader(body, maxUnranged+1))
		if err != nil {
			return nil, 0, fmt.Errorf("the body was cut short: %w", err)
		}
		if len(whole) > maxUnranged {
			return nil, 0, errNoRange
		}
		body, size = bytes.NewReader(whole), int64(len(whole))
	}
	if _, err := io.CopyN(io.Discard, body, min(offset, size)); err != nil {
		return nil, 0, fmt.Errorf("the body was cut short: %w", err)
	}
	return body, size, nil
}

// versionIn prefers the ETag, since an object that is uploaded again unchanged keeps that, but not its time.
func versionIn(response *http.Response) int64 {
	return versionOf(cmp.Or(response.Header.Get("ETag"), response.Header.Get("Last-Modified")))
}

// versionOf hashes what a server tells of a version, such as an ETag, into what stands for a remote file's time.
func versionOf(marks ...string) int64 {
	hash := fnv.New64a()
	for _, mark := range marks {
		hash.Write(append([]byte(mark), 0))
	}
	return int64(hash.Sum64())
}
