package cachedir

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnlyThePartialFilesOfEndedProcessesAreSwept(t *testing.T) {
	folder := t.TempDir()
	create := func(content string) Partial {
		partial, err := CreatePartial(folder)
		check(t, err)
		t.Cleanup(partial.Close)
		_, err = partial.WriteString(content)
		check(t, err)
		return partial
	}
	running, killed, starting := create("x"), create("x"), create("")
	check(t, killed.File.Close())
	check(t, starting.File.Close())
	// Its lock, if it has one, does not reach this host.
	elsewhere := filepath.Join(folder, partialPrefix+"1@0123456789ab")
	check(t, os.WriteFile(elsewhere, []byte("x"), 0o600))
	check(t, create("x").Commit(filepath.Join(folder, "whole")))

	for _, step := range []struct {
		after time.Duration
		stay  []string
	}{
		{0, []string{running.Name(), starting.Name(), elsewhere}},
		{24 * time.Hour, []string{running.Name(), elsewhere}},
		{abandonedAfter + time.Hour, []string{running.Name()}},
	} {
		whole, err := Sweep(folder, time.Now().Add(step.after))
		left, _ := filepath.Glob(filepath.Join(folder, partialPrefix+"*"))
		slices.Sort(step.stay)
		if err != nil || !slices.Equal(left, step.stay) || !slices.Equal(whole, []string{"whole"}) {
			t.Errorf("after %v, %q and %q are left, want %q: %v", step.after, whole, left, step.stay, err)
		}
	}
}

func TestAClaimEndsWithItsProcess(t *testing.T) {
	cache := t.TempDir()
	running, killed, released := NewClaim(cache, "running"), NewClaim(cache, "killed"), NewClaim(cache, "released")
	defer running.Release()
	defer killed.Release()
	running.Add("a", "b")
	pin := killed.Pin(running.file.Name())
	check(t, killed.file.Close())
	released.Release()
	check(t, os.WriteFile(filepath.Join(cache, claimsFolder, claimPrefix+"1@another"), []byte("elsewhere\n"), 0o600))

	claimed, err := Claimed(cache, time.Now())
	if got := slices.Sorted(maps.Keys(claimed)); err != nil || !slices.Equal(got, []string{"a", "b", "elsewhere", "running"}) {
		t.Errorf("%q are claimed: %v", got, err)
	}
	if _, err := os.Stat(pin); err == nil {
		t.Error("a killed process's pin is left")
	}
}

func TestAUsersFileIsNotTakenForAPartialOne(t *testing.T) {
	path := filepath.Join(t.TempDir(), partialPrefix+"results.json")
	if err := os.WriteFile(path, []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	_, sweepErr := Sweep(filepath.Dir(path), time.Now().Add(2*abandonedAfter))
	if _, err := os.Stat(path); err != nil || sweepErr != nil {
		t.Errorf("after the sweep: %v, %v", err, sweepErr)
	}
}
