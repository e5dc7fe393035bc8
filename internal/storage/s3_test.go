package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/speechfeed/speechfeed/internal/storage/pathname"
	"github.com/speechfeed/speechfeed/internal/storage/storagetest"
)

func TestS3(t *testing.T) {
	server := storagetest.StartS3(t)
	files := map[string][]byte{"a b+é%20?.wav": noise(300_000), "empty": nil, "sub/x": noise(10), "sub.txt": noise(1)}
	root := server.Upload(folderOf(t, files), "my set")

	t.Run("files have their bytes, also through faults", func(t *testing.T) {
		for _, fault := range []storagetest.Fault{storagetest.Flaky(), nil} {
			server.Proxy.Inject(fault)
			for name, content := range files {
				requireContent(t, Unrestricted(), pathname.Resolve(root, name), content)
			}
		}
	})

	t.Run("a prefix is a folder", func(t *testing.T) {
		store := Unrestricted()
		members, err := store.List(t.Context(), root)
		if want := []Entry{{"a b+é%20?.wav", false}, {"empty", false}, {"sub", true}, {"sub.txt", false}}; err != nil || !slices.Equal(members, want) {
			t.Errorf("got %v, %v", members, err)
		}
		for path, folder := range map[string]bool{root: true, root + "/": true, root + "/sub": true, "s3://corpus": true, root + "/empty": false} {
			if info, err := store.Stat(t.Context(), path); err != nil || info.Folder != folder {
				t.Errorf("%s: got %+v, %v", path, info, err)
			}
		}
	})

	t.Run("a long listing goes on where a fault stopped it", func(t *testing.T) { checkLongListing(t, server) })

	t.Run("a change shows in the file and its folder", func(t *testing.T) {
		for i, path := range []string{root + "/sub", root + "/sub/x"} {
			before, err1 := Unrestricted().Stat(t.Context(), path)
			server.Upload(folderOf(t, map[string][]byte{"x": fmt.Appendf(nil, "%10d", i)}), "my set/sub")
			if after, err2 := Unrestricted().Stat(t.Context(), path); after == before || errors.Join(err1, err2) != nil {
				t.Errorf("%s seems the same: %v, %v", path, err1, err2)
			}
		}
	})

	t.Run("what is missing does not exist", func(t *testing.T) {
		for _, path := range []string{root + "/su", "s3://no-such-bucket/a"} {
			_, openErr := Unrestricted().Open(t.Context(), path)
			_, statErr := Unrestricted().Stat(t.Context(), path)
			_, listErr := Unrestricted().List(t.Context(), path)
			if !errors.Is(openErr, fs.ErrNotExist) || !errors.Is(statErr, fs.ErrNotExist) || !errors.Is(listErr, fs.ErrNotExist) {
				t.Errorf("%s: got %v; %v; %v", path, openErr, statErr, listErr)
			}
		}
	})

	t.Run("a profile asks for the bucket in the host's name", func(t *testing.T) { checkVirtualHost(t, server, root+"/sub.txt") })

	t.Run("credentials", func(t *testing.T) {
		file := root + "/sub.txt"
		t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
		_, err := Unrestricted().Open(t.Context(), file)
		requireError(t, err, "403 SignatureDoesNotMatch: check AWS_ACCESS_KEY_ID")
		if strings.Contains(err.Error(), "wrong-secret") || strings.Contains(err.Error(), storagetest.AccessKey) {
			t.Errorf("%q tells a key", err)
		}
		t.Setenv("AWS_ACCESS_KEY_ID", "")
		_, err = Unrestricted().Open(t.Context(), file)
		requireError(t, err, "no credentials were found")

		profile := fmt.Appendf(nil, "[lab]\r\naws_access_key_id = %s\r\naws_secret_access_key = %s\r\n", storagetest.AccessKey, storagetest.SecretKey)
		t.Setenv("AWS_SHARED_CREDENTIALS_FILE", folderOf(t, map[string][]byte{"keys": profile})+"/keys")
		t.Setenv("AWS_PROFILE", "lab")
		requireContent(t, Unrestricted(), file, noise(1))
		t.Setenv("AWS_PROFILE", "typo")
		_, err = Unrestricted().Open(t.Context(), file)
		requireError(t, err, `profile "typo"`)
	})
}

// checkLongListing cuts the second page short once, and a page has 1,000 keys.
func checkLongListing(t *testing.T, server *storagetest.S3) {
	many := map[string][]byte{"0500/x": nil, "0998/x": nil, "0998/y": nil, "z/x": nil}
	for i := range 1003 {
		if i != 500 {
			many[fmt.Sprintf("%04d.wav", i)] = nil
		}
	}
	folder, store := server.Upload(folderOf(t, many), "many"), Unrestricted()
	want, err := store.List(t.Context(), folder)
	wantInfo, _ := store.Stat(t.Context(), folder)
	if err != nil || len(want) != 1005 {
		t.Fatalf("%d members, %v", len(want), err)
	}
	var failed atomic.Bool
	server.Proxy.Inject(func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
		if r.URL.Query().Has("continuation-token") && !failed.Swap(true) {
			storagetest.CutShort(w, r, serve)
		}
		serve.ServeHTTP(w, r)
	})
	defer server.Proxy.Inject(nil)
	if got, err := store.List(t.Context(), folder); err != nil || !slices.Equal(got, want) {
		t.Errorf("%d members, want %d: %v", len(got), len(want), err)
	}
	if info, err := store.Stat(t.Context(), folder); err != nil || info != wantInfo {
		t.Errorf("got %+v, want %+v: %v", info, wantInfo, err)
	}
	store.limits.retryFor = 0
	server.Proxy.Inject(storagetest.Status(http.StatusServiceUnavailable))
	_, err = store.List(t.Context(), folder)
	requireError(t, err, "answered 503 Service Unavailable")
}

func checkVirtualHost(t *testing.T, server *storagetest.S3, file string) {
	useProfile(t, "[profile other]\n[profile lab]\ns3 =\n  addressing_style = virtual\n")
	t.Setenv("AWS_ENDPOINT_URL", "http://"+storagetest.Domain)
	t.Setenv("AWS_ACCESS_KEY_ID", storagetest.AccessKey)
	store, proxy := Unrestricted(), storagetest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Host != storagetest.Bucket+"."+storagetest.Domain {
			t.Errorf("the request went to %s", r.Host)
		}
		storagetest.ProxyTo(strings.TrimPrefix(server.Endpoint, "http://")).ServeHTTP(w, r)
	}))
	store.remote.client.transport.Proxy = func(*http.Request) (*url.URL, error) { return url.Parse(proxy.URL) }
	requireContent(t, store, file, noise(1))
}
