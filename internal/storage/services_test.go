package storage

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/speechfeed/speechfeed/internal/storage/pathname"
	"github.com/speechfeed/speechfeed/internal/storage/storagetest"
)

func serveHub(t testing.TB, folder string) (*storagetest.Server, string) {
	hub := storagetest.ServeHub(t, folder, "")
	return hub.Server, hub.Root
}

func TestEachStoreReadsAndLists(t *testing.T) {
	for name, serve := range map[string]func(testing.TB, string) (*storagetest.Server, string){
		"gs": storagetest.ServeGCS, "az": storagetest.ServeAzure, "hf": serveHub,
	} {
		t.Run(name, func(t *testing.T) { checkStore(t, serve) })
	}
}

func checkStore(t *testing.T, serve func(testing.TB, string) (*storagetest.Server, string)) {
	files := map[string][]byte{"my set/a b+é%20?#&.wav": noise(300_000), "my set/empty": nil, "my set/sub/x": noise(10), "my set/sub.txt": noise(1)}
	folder := folderOf(t, files)
	server, root := serve(t, folder)
	store, err := Open([]string{root})
	if err != nil {
		t.Fatal(err)
	}
	for name, content := range files {
		requireContent(t, store, pathname.Resolve(root, name), content)
	}
	for path, isFolder := range map[string]bool{"": true, "/": true, "/my set": true, "/my set/sub/": true, "/my set/empty": false} {
		if info, err := store.Stat(t.Context(), root+path); err != nil || info.Folder != isFolder {
			t.Errorf("%q: got %+v, %v", path, info, err)
		}
	}
	_, openErr := store.Open(t.Context(), root+"/my")
	_, statErr := store.Stat(t.Context(), root+"/my")
	if !errors.Is(openErr, fs.ErrNotExist) || !errors.Is(statErr, fs.ErrNotExist) {
		t.Errorf("what is missing gives %v and %v", openErr, statErr)
	}
	for i, path := range []string{root + "/my set/sub", root + "/my set/sub/x"} {
		before, err1 := store.Stat(t.Context(), path)
		err2 := os.WriteFile(filepath.Join(folder, "my set/sub/x"), noise(20+i), 0o600)
		if after, err3 := store.Stat(t.Context(), path); after.Modified == before.Modified || errors.Join(err1, err2, err3) != nil {
			t.Errorf("%s seems the same: %v", path, errors.Join(err1, err2, err3))
		}
	}
	server.Inject(storagetest.Flaky())
	members, err := store.List(t.Context(), root+"/my set")
	if want := []Entry{{"a b+é%20?#&.wav", false}, {"empty", false}, {"sub", true}, {"sub.txt", false}}; err != nil || !slices.Equal(members, want) {
		t.Errorf("got %v, %v", members, err)
	}
}

// onlyFor denies all requests but those with this Authorization.
func onlyFor(authorization string) storagetest.Fault {
	return func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
		if r.Header.Get("Authorization") != authorization {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		serve.ServeHTTP(w, r)
	}
}

func requireRefusal(t *testing.T, path, phrase string) {
	t.Helper()
	_, err := readAll(t, Unrestricted(), path)
	requireError(t, err, phrase)
	if errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%v passes for a missing file", err)
	}
}

func TestTheHubAloneGetsTheToken(t *testing.T) {
	hub := storagetest.ServeHub(t, folderOf(t, map[string][]byte{"a": noise(10)}), "refs/convert/parquet")
	hub.Inject(onlyFor("Bearer hf_secret"))
	hub.Files.Inject(onlyFor(""))
	requireRefusal(t, hub.Root+"@~parquet/a", "set HF_TOKEN")
	t.Setenv("HF_HOME", folderOf(t, map[string][]byte{"token": []byte("hf_secret\r\n")}))
	for _, revision := range []string{"~parquet", "refs/convert/parquet", "refs%2Fconvert%2Fparquet"} {
		requireContent(t, Unrestricted(), hub.Root+"@"+revision+"/a", noise(10))
	}
	requireRefusal(t, hub.Root+"/a", "no such revision")
	requireRefusal(t, "hf://lab/corpus/a", "hf://datasets/OWNER/NAME")
	t.Setenv("HF_TOKEN", "hf_revoked")
	requireRefusal(t, hub.Root+"/a", "check that the token is valid")
}

func TestARedirectsTargetIsKeptUntilItExpires(t *testing.T) {
	content := noise(100_000)
	hub := storagetest.ServeHub(t, folderOf(t, map[string][]byte{"a": content}), "")
	for _, path := range []string{hub.Root + "/a", hub.URL + "/datasets/lab/corpus/resolve/main/a"} {
		info, err := Unrestricted().Stat(t.Context(), path)
		if err != nil {
			t.Fatal(err)
		}
		store := Unrestricted()
		readRows := func(rows int) {
			t.Helper()
			hub.Reset()
			var running sync.WaitGroup
			for row := range rows {
				running.Go(func() {
					got := make([]byte, 1)
					file, err := store.Fetch(t.Context(), Want{Path: path, Offset: int64(row), Size: 1, Version: info.Modified})
					if err == nil {
						_, err = file.ReadAt(got, 90_000)
					}
					if err != nil || got[0] != content[90_000] {
						t.Errorf("a wrong byte, or %v", err)
					}
				})
			}
			running.Wait()
			if got := hub.Requests.Load(); got != 1 {
				t.Errorf("%s: %d rows asked the Hub %d times", path, rows, got)
			}
		}
		readRows(1)
		hub.Signature.Add(1)
		readRows(32)
	}
}

func TestAKeptTargetNeverHidesANewVersion(t *testing.T) {
	files := storagetest.ServeFolder(t, folderOf(t, map[string][]byte{"old": noise(10), "new": noise(20)}))
	files.Inject(func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
		w.Header().Set("ETag", r.URL.Path)
		serve.ServeHTTP(w, r)
	})
	front, worker := storagetest.Serve(t, nil), Unrestricted()
	for _, name := range []string{"old", "new"} {
		front.Inject(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			http.Redirect(w, r, files.URL+"/"+name, http.StatusFound)
		})
		indexed, err := Unrestricted().Stat(t.Context(), front.URL+"/a")
		if err != nil {
			t.Fatal(err)
		}
		if file, err := worker.Fetch(t.Context(), Want{Path: front.URL + "/a", Version: indexed.Modified}); err != nil || file.Info() != indexed {
			t.Errorf("the worker does not get the %s file: %v", name, err)
		}
	}
}

func TestGoogleLogins(t *testing.T) {
	server, root := storagetest.ServeGCS(t, folderOf(t, map[string][]byte{"a": noise(10)}))
	server.Inject(onlyFor("Bearer granted"))
	// Its tokens expire at once.
	logins := storagetest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"access_token": "granted", "token_type": "Bearer", "expires_in": 1}`)
	}))
	t.Setenv("GCE_METADATA_HOST", strings.TrimPrefix(logins.URL, "http://"))
	requireRefusal(t, root+"/a", "no credentials were found")
	if got := logins.Requests.Load(); got != 0 {
		t.Errorf("the machine's account was asked for %d times", got)
	}
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	if err != nil {
		t.Fatal(err)
	}
	loginFile := func(fields map[string]string) string {
		fields["token_uri"] = logins.URL
		content, _ := json.Marshal(fields)
		return folderOf(t, map[string][]byte{"application_default_credentials.json": content})
	}
	account := loginFile(map[string]string{
		"type": "service_account", "private_key": string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
	})
	for name, value := range map[string]string{
		gcsRoleVariable:                  "true",
		"CLOUDSDK_CONFIG":                loginFile(map[string]string{"type": "authorized_user", "refresh_token": "r"}),
		"GOOGLE_APPLICATION_CREDENTIALS": account + "/application_default_credentials.json",
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, value)
			logins.Reset()
			store := Unrestricted()
			requireContent(t, store, root+"/a", noise(10))
			requireContent(t, store, root+"/a", noise(10))
			if got := logins.Requests.Load(); got != 2 {
				t.Errorf("two tokens took %d requests", got)
			}
		})
	}
	t.Run("an emulator is sent no token", func(t *testing.T) {
		t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", account+"/application_default_credentials.json")
		t.Setenv(gcsEmulatorVariable, server.URL)
		requireRefusal(t, root+"/a", gcsEndpointVariable)
	})
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", account+"/typo.json")
	requireRefusal(t, root+"/a", "typo.json")
}

func TestAzureLogins(t *testing.T) {
	server, root := storagetest.ServeAzure(t, folderOf(t, map[string][]byte{"a": noise(10)}))
	var query atomic.Pointer[string]
	server.Inject(func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
		query.Store(&r.URL.RawQuery)
		serve.ServeHTTP(w, r)
	})
	if _, err := Unrestricted().List(t.Context(), root); err != nil || !strings.HasSuffix(*query.Load(), "restype=container&sig=signed") {
		t.Errorf("the query is %s: %v", *query.Load(), err)
	}

	server.Inject(onlyFor("Bearer granted"))
	expiry, programs := time.Now().Add(time.Hour).Unix(), t.TempDir()
	identity := storagetest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"access_token": "granted", "expires_on": "%d"}`, expiry)
	}))
	for name, value := range map[string]string{"AZURE_STORAGE_SAS_TOKEN": "", "PATH": programs, "IDENTITY_ENDPOINT": identity.URL, "IDENTITY_HEADER": "h"} {
		t.Setenv(name, value)
	}
	requireRefusal(t, root+"/a", "no credentials were found")

	script := fmt.Sprintf("#!/bin/sh\necho >> %s/runs\necho '{\"accessToken\": \"granted\", \"expires_on\": %d}'\n", programs, expiry)
	if err := os.WriteFile(filepath.Join(programs, "az"), []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	store := Unrestricted()
	requireContent(t, store, root+"/a", noise(10))
	requireContent(t, store, root+"/a", noise(10))
	if runs, _ := os.ReadFile(filepath.Join(programs, "runs")); len(runs) != 1 || identity.Requests.Load() != 0 {
		t.Errorf("az ran %d times, and the machine's identity was asked for %d times", len(runs), identity.Requests.Load())
	}

	t.Setenv("PATH", "")
	t.Setenv(azureRoleVariable, "true")
	requireContent(t, Unrestricted(), root+"/a", noise(10))
}

// The signatures are those that azure-storage-blob for Python gives to the same requests.
func TestAzuresSharedKey(t *testing.T) {
	sign, err := withSharedKey("account", "c2VjcmV0")
	if err != nil {
		t.Fatal(err)
	}
	for _, tt := range []struct{ path, span, want string }{
		{"/corpus/a%20b%2B%C3%A9.wav", "bytes=5-9", "xJrLnVOJlJCa+Re+z2C8lAlm2kKu6XiEZpTPuYALobE="},
		{"/corpus?comp=list&delimiter=%2F&prefix=my%20set%2F&restype=container", "", "K3dIvzM3mDJkq/6XwGk09UIedYj67oGFFja/mN7msLQ="},
	} {
		header := http.Header{"Range": {tt.span}, "X-Ms-Date": {"Thu, 01 Jan 2026 00:00:00 GMT"}, "X-Ms-Version": {"2021-06-08"}}
		request, err := newGet(t.Context(), "https://account.test"+tt.path, header)
		if err := errors.Join(err, sign(request)); err != nil || header.Get("Authorization") != "SharedKey account:"+tt.want {
			t.Errorf("%s: got %s, %v", tt.path, header.Get("Authorization"), err)
		}
	}
}
