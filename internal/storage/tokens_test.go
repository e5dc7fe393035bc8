package storage

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/speechfeed/speechfeed/internal/storage/storagetest"
)

func TestASilentLoginHoldsUpNoRead(t *testing.T) {
	for name, serve := range map[string]func(t *testing.T, folder, login string) (root string){
		"gs": func(t *testing.T, folder, login string) string {
			server, root := storagetest.ServeGCS(t, folder)
			server.Inject(onlyFor("Bearer granted"))
			content, _ := json.Marshal(map[string]string{"type": "authorized_user", "refresh_token": "r", "token_uri": login})
			t.Setenv("CLOUDSDK_CONFIG", folderOf(t, map[string][]byte{"application_default_credentials.json": content}))
			return root
		},
		"az": func(t *testing.T, folder, login string) string {
			server, root := storagetest.ServeAzure(t, folder)
			server.Inject(onlyFor("Bearer granted"))
			// Azure's library keeps an identity's token for the whole process, so each run needs its own identity.
			for name, value := range map[string]string{
				"AZURE_STORAGE_SAS_TOKEN": "", azureRoleVariable: "true", "IDENTITY_ENDPOINT": login, "IDENTITY_HEADER": "h", "AZURE_CLIENT_ID": fmt.Sprint(time.Now().UnixNano()),
			} {
				t.Setenv(name, value)
			}
			return root
		},
	} {
		t.Run(name, func(t *testing.T) {
			asked, answer := make(chan struct{}), make(chan struct{})
			noteAsked, letAnswer := sync.OnceFunc(func() { close(asked) }), sync.OnceFunc(func() { close(answer) })
			defer letAnswer()
			login := storagetest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				noteAsked()
				<-answer
				w.Header().Set("Content-Type", "application/json")
				fmt.Fprint(w, `{"access_token": "granted", "token_type": "Bearer", "expires_in": 3600}`)
			}))
			path := serve(t, folderOf(t, map[string][]byte{"a": noise(10)}), login.URL) + "/a"
			store := Unrestricted()

			ctx, cancel := context.WithCancel(t.Context())
			go func() {
				<-asked
				cancel()
			}()
			if _, err := store.Open(ctx, path); !errors.Is(err, context.Canceled) {
				t.Fatalf("a cancelled read gave %v", err)
			}
			usual := store.limits
			store.limits.idleTimeout, store.limits.retryFor = 10*time.Millisecond, 0
			for range 8 {
				_, err := store.Open(t.Context(), path)
				requireError(t, err, "cannot get credentials: the login gave no answer")
			}

			store.limits.idleTimeout, store.limits.retryFor = usual.idleTimeout, usual.retryFor
			letAnswer()
			requireContent(t, store, path, noise(10))
			// Had any read waited for the first call to time out, there would have been a second.
			if got := login.Requests.Load(); got != 1 {
				t.Errorf("the login was asked %d times", got)
			}
		})
	}
}

func TestAReadDoesNotOutwaitAzuresCommand(t *testing.T) {
	server, root := storagetest.ServeAzure(t, folderOf(t, map[string][]byte{"a": noise(10)}))
	server.Inject(onlyFor("Bearer granted"))
	programs := t.TempDir()
	script := fmt.Sprintf("#!/bin/sh\nuntil [ -e %s/answer ]; do sleep 0.01; done\necho '{\"accessToken\": \"granted\", \"expires_on\": %d}'\n",
		programs, time.Now().Add(time.Hour).Unix())
	if err := os.WriteFile(filepath.Join(programs, "az"), []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("AZURE_STORAGE_SAS_TOKEN", "")
	t.Setenv("PATH", programs+string(filepath.ListSeparator)+os.Getenv("PATH"))
	store := Unrestricted()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if _, err := store.Open(ctx, root+"/a"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a cancelled read gave %v", err)
	}
	if err := os.WriteFile(filepath.Join(programs, "answer"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	// Had the read waited for az to time out, requests would be anonymous by now.
	requireContent(t, store, root+"/a", noise(10))
}
