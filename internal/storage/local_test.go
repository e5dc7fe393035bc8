package storage

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
)

func TestAStoreReadsOnlyUnderItsFolders(t *testing.T) {
	top := t.TempDir()
	at := func(name string) string { return top + "/" + name }
	err := errors.Join(
		os.Mkdir(at("data"), 0o755), os.Mkdir(at("data-private"), 0o755), os.Mkdir(at("more"), 0o755),
		os.WriteFile(at("data/a"), nil, 0o644), os.WriteFile(at("data-private/b"), nil, 0o644), os.WriteFile(at("more/c"), nil, 0o644),
		os.Symlink(at("more/c"), at("data/allowed-link")), os.Symlink("../data-private/b", at("data/escaping-link")),
		os.Symlink("more", at("alias")), syscall.Mkfifo(at("data/pipe"), 0o644))
	if err != nil {
		t.Fatal(err)
	}
	store, err := Open([]string{at("data"), at("alias")})
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]error{
		"data/a": nil, "alias/c": nil, "more/c": nil, "data/allowed-link": nil,
		"data-private/b": ErrNotAllowed, "data/../data-private/b": ErrNotAllowed, "data/escaping-link": ErrNotAllowed,
		"data/missing": fs.ErrNotExist, "data/pipe": fs.ErrInvalid, "data": fs.ErrInvalid,
	} {
		file, err := store.Open(t.Context(), at(name))
		if err == nil {
			file.Close()
		}
		if _, named := errors.AsType[*Error](err); !errors.Is(err, want) || named != (want != nil) {
			t.Errorf("%s: got %v, want %v", name, err, want)
		}
	}
	if _, err := Open([]string{filepath.Join(top, "missing")}); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("allowing a missing folder gives %v", err)
	}
}

// Daemons and commands share catalogs, so they must see the same files.
func TestLinksMeanTheSameInAConfinedStore(t *testing.T) {
	top := folderOf(t, map[string][]byte{
		"data/x": []byte("beside the link"), "disk/x": []byte("beside its target"), "disk/set/a": nil, "private/b": nil,
	})
	err := errors.Join(
		os.Symlink(top+"/disk/set", top+"/data/set"), os.Symlink(top+"/private", top+"/data/outside"),
		os.Symlink(top+"/disk/gone", top+"/data/broken"))
	if err != nil {
		t.Fatal(err)
	}
	store, err := Open([]string{top + "/data", top + "/disk"})
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]error{
		"set/missing": fs.ErrNotExist, "set/missing/a": fs.ErrNotExist, "broken": fs.ErrNotExist,
		"outside/b": ErrNotAllowed, "outside/missing": ErrNotAllowed, "../private/b/c": ErrNotAllowed,
	} {
		if _, err := store.Open(t.Context(), top+"/data/"+name); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", name, err, want)
		}
	}
	requireContent(t, store, top+"/data/set/../x", []byte("beside its target"))

	// A folder that passed for a file would be left out without a word.
	members, err := store.List(t.Context(), top+"/data")
	if want := []Entry{{"broken", false}, {"outside", true}, {"set", true}, {"x", false}}; err != nil || !slices.Equal(members, want) {
		t.Errorf("got %v, %v", members, err)
	}
}
