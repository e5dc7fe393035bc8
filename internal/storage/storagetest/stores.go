package storagetest

import (
	"cmp"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
)

// pageSize is small, so that every listing has several pages.
const pageSize = 2

// A folderStore gives a folder's files as the objects of a store.
type folderStore string

// An object is a file, or a folder whose key ends in a slash.
type object struct{ key, version string }

func (o object) isFolder() bool { return strings.HasSuffix(o.key, "/") }

func (s folderStore) find(key string) (found object, exists bool) {
	info, err := os.Stat(filepath.Join(string(s), key))
	switch {
	case err != nil:
		return object{}, false
	case info.IsDir():
		return object{key: key + "/"}, true
	default:
		return object{key, fmt.Sprint(info.ModTime().UnixNano(), "-", info.Size())}, true
	}
}

func (s folderStore) serveFile(w http.ResponseWriter, r *http.Request, key string) {
	found, exists := s.find(key)
	if !exists || found.isFolder() {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("ETag", strconv.Quote(found.version))
	http.ServeFile(w, r, filepath.Join(string(s), key))
}

func (s folderStore) list(prefix, cursor string) (objects []object, next string) {
	entries, _ := os.ReadDir(filepath.Join(string(s), prefix))
	first, _ := strconv.Atoi(cursor)
	for _, entry := range entries[first:min(first+pageSize, len(entries))] {
		found, _ := s.find(path.Join(prefix, entry.Name()))
		objects = append(objects, found)
	}
	if first+pageSize < len(entries) {
		next = strconv.Itoa(first + pageSize)
	}
	return objects, next
}

// ServeGCS serves a folder as gs://corpus, to anyone, and points the variables at it.
func ServeGCS(t testing.TB, folder string) (server *Server, root string) {
	store, mux := folderStore(folder), http.NewServeMux()
	mux.HandleFunc("/storage/v1/b/"+Bucket+"/o/{key}", func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("alt") == "media" {
			store.serveFile(w, r, r.PathValue("key"))
		}
	})
	mux.HandleFunc("/storage/v1/b/"+Bucket+"/o", func(w http.ResponseWriter, r *http.Request) {
		objects, next := store.list(r.FormValue("prefix"), r.FormValue("pageToken"))
		var items, prefixes []any
		for _, o := range objects {
			if o.isFolder() {
				prefixes = append(prefixes, o.key)
			} else {
				items = append(items, map[string]string{"name": o.key, "generation": o.version})
			}
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"items": items, "prefixes": prefixes, "nextPageToken": next})
	})
	server = Serve(t, mux)
	WithoutSettings(t)
	t.Setenv("SPEECHFEED_GS_ENDPOINT", server.URL)
	return server, "gs://" + Bucket
}

// ServeAzure serves a folder as az://corpus, to anyone, and points the variables at it.
func ServeAzure(t testing.TB, folder string) (server *Server, root string) {
	store, mux := folderStore(folder), http.NewServeMux()
	mux.HandleFunc("/account/"+Bucket+"/{key...}", func(w http.ResponseWriter, r *http.Request) { store.serveFile(w, r, r.PathValue("key")) })
	mux.HandleFunc("/account/"+Bucket, func(w http.ResponseWriter, r *http.Request) {
		objects, next := store.list(r.FormValue("prefix"), r.FormValue("marker"))
		var blobs strings.Builder
		for _, o := range objects {
			var name strings.Builder
			_ = xml.EscapeText(&name, []byte(o.key))
			if o.isFolder() {
				fmt.Fprintf(&blobs, "<BlobPrefix><Name>%s</Name></BlobPrefix>", &name)
			} else {
				fmt.Fprintf(&blobs, "<Blob><Name>%s</Name><Properties><Etag>%s</Etag></Properties></Blob>", &name, o.version)
			}
		}
		fmt.Fprintf(w, "\ufeff%s<EnumerationResults><Blobs>%s</Blobs><NextMarker>%s</NextMarker></EnumerationResults>", xml.Header, &blobs, next)
	})
	server = Serve(t, mux)
	WithoutSettings(t)
	t.Setenv("AZURE_STORAGE_CONNECTION_STRING", "AccountName=account;BlobEndpoint="+server.URL+"/account")
	t.Setenv("AZURE_STORAGE_SAS_TOKEN", "?sig=signed") // Without it, a real az on PATH would be asked for a login.
	return server, "az://" + Bucket
}

// Hub imitates the Hugging Face Hub: it lists and redirects, and Files has the bytes.
type Hub struct {
	*Server
	Files *Server
	// Root is the one dataset, and Revision its one revision.
	Root, Revision string
	// Signature is in each redirect's target. Changing it makes the earlier ones expire.
	Signature atomic.Int64
}

// ServeHub serves a folder as a dataset, and points the variables at it.
func ServeHub(t testing.TB, folder, revision string) *Hub {
	store, mux := folderStore(folder), http.NewServeMux()
	hub := &Hub{Root: "hf://datasets/lab/" + Bucket, Revision: cmp.Or(revision, "main")}
	hub.Files = Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("Signature") != fmt.Sprint(hub.Signature.Load()) {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		store.serveFile(w, r, r.FormValue("key"))
	}))
	handle := func(pattern string, wantsFolder bool, serve func(w http.ResponseWriter, r *http.Request, key string)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			switch found, exists := store.find(r.PathValue("key")); {
			case r.PathValue("revision") != hub.Revision:
				w.Header().Set("X-Error-Code", "RevisionNotFound")
				http.NotFound(w, r)
			case !exists || found.isFolder() != wantsFolder:
				w.Header().Set("X-Error-Code", "EntryNotFound")
				http.NotFound(w, r)
			default:
				serve(w, r, r.PathValue("key"))
			}
		})
	}
	handle("/datasets/lab/"+Bucket+"/resolve/{revision}/{key...}", false, func(w http.ResponseWriter, r *http.Request, key string) {
		http.Redirect(w, r, fmt.Sprintf("%s/?key=%s&Signature=%d", hub.Files.URL, url.QueryEscape(key), hub.Signature.Load()), http.StatusFound)
	})
	tree := func(w http.ResponseWriter, r *http.Request, key string) {
		objects, next := store.list(key, r.FormValue("cursor"))
		entries := []any{}
		for _, o := range objects {
			kind := map[bool]string{true: "directory", false: "file"}[o.isFolder()]
			entries = append(entries, map[string]string{"type": kind, "path": strings.TrimSuffix(o.key, "/"), "oid": o.version})
		}
		if next != "" {
			w.Header().Set("Link", fmt.Sprintf(`<%s%s?cursor=%s>; rel="next"`, hub.URL, r.URL.EscapedPath(), next))
		}
		_ = json.NewEncoder(w).Encode(entries)
	}
	handle("/api/datasets/lab/"+Bucket+"/tree/{revision}", true, tree)
	handle("/api/datasets/lab/"+Bucket+"/tree/{revision}/{key...}", true, tree)
	hub.Server = Serve(t, mux)
	WithoutSettings(t)
	t.Setenv("HF_ENDPOINT", hub.URL)
	return hub
}
