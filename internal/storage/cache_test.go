package storage

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

func cachingStore(t *testing.T, size string) *Store {
	t.Helper()
	store, folder := Unrestricted(), t.TempDir()
	if err := store.UseDiskCache(folder, size); err != nil {
		t.Fatal(err)
	}
	if left, _ := os.ReadDir(folder); len(left) > 0 {
		t.Errorf("a kill would leave %v behind", left)
	}
	return store
}

// fetchAtRandom checks parts of content from many goroutines.
func fetchAtRandom(t *testing.T, store *Store, share uint64, address string, content []byte) {
	var running sync.WaitGroup
	for seed := range uint64(8) {
		running.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			for range 12 {
				offset := random.IntN(len(content))
				got := make([]byte, min(1+random.IntN(1<<20), len(content)-offset))
				file, err := store.Fetch(t.Context(), Want{Path: address, Offset: int64(offset), Size: int64(len(got)), Share: share})
				if err != nil {
					t.Error(err)
					return
				}
				if _, err := file.ReadAt(got, int64(offset)); err != nil || !bytes.Equal(got, content[offset:][:len(got)]) || file.Info().Size != int64(len(content)) {
					t.Errorf("wrong bytes at %d, or %v", offset, err)
				}
				file.Close()
			}
		})
	}
	running.Wait()
}

func TestEachBlockIsFetchedOnceForThoseWhoShareIt(t *testing.T) {
	content := noise(2*BlockBytes + 1<<20)
	server, address := served(t, content)
	store := cachingStore(t, "32MiB")
	for share := range int64(2) {
		fetchAtRandom(t, store, uint64(share+1), address, content)
		if got := server.Requests.Load(); got != 3*(share+1) {
			t.Errorf("%d requests for 3 blocks in %d shares", got, share+1)
		}
	}
}

func TestASmallCacheKeepsItsBoundAndItsBytes(t *testing.T) {
	content := noise(4*BlockBytes + 12345)
	_, address := served(t, content)
	store := cachingStore(t, "9MiB")
	fetchAtRandom(t, store, 1, address, content)
	file, _ := store.remote.cache.file()
	if info, err := file.Stat(); err != nil || info.Size() > 9<<20 || info.Size() < BlockBytes || store.remote.cache.broken.Load() {
		t.Errorf("the cache is broken or has the wrong size: %v, %v", info, err)
	}
}

func TestAFailingCacheDiskCostsOnlySpeed(t *testing.T) {
	content := noise(BlockBytes + 1<<20)
	_, address := served(t, content)
	store := cachingStore(t, "32MiB")
	fetchAtRandom(t, store, 1, address, content)
	file, _ := store.remote.cache.file()
	file.Close()
	fetchAtRandom(t, store, 1, address, content)
}

func TestACacheSizeNeedsItsUnit(t *testing.T) {
	for _, size := range []string{"20", "-1GB", "much"} {
		if Unrestricted().UseDiskCache("", size) == nil {
			t.Errorf("%q was accepted", size)
		}
	}
}

func TestTheDiskCacheTakesAnOfferedFolderUnlessItHasItsOwn(t *testing.T) {
	own, offered := t.TempDir(), t.TempDir()
	for given, want := range map[string]string{"": offered, own: own} {
		store := Unrestricted()
		if err := store.UseDiskCache(given, ""); err != nil {
			t.Fatal(err)
		}
		store.OfferCacheFolder(offered)
		if file, err := store.remote.cache.file(); err != nil || filepath.Dir(file.Name()) != want {
			t.Errorf("given %q, the cache is not in %s (%v)", given, want, err)
		}
	}
}
