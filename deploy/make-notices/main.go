// Command make-notices prints the licenses and notices of all that some Go programs
// link, on Linux or on macOS. The wheel and the images carry its output.
//
//	make-notices PACKAGE...
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: make-notices PACKAGE...")
		os.Exit(2)
	}
	if err := writeNotices(os.Stdout, os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "make-notices:", err)
		os.Exit(1)
	}
}

// A linkedPackage is what go list tells of one. Module is nil in the standard library.
type linkedPackage struct {
	Dir    string
	Module *struct {
		Path, Version, Dir string
		Main               bool
	}
}

func listLinked(programs []string) (linked []linkedPackage, err error) {
	for _, system := range []string{"linux", "darwin"} {
		list := exec.Command("go", append([]string{"list", "-deps", "-json=Dir,Module"}, programs...)...)
		list.Env, list.Stderr = append(os.Environ(), "GOOS="+system, "CGO_ENABLED=0"), os.Stderr
		output, err := list.Output()
		if err != nil {
			return nil, fmt.Errorf("go list: %w", err)
		}
		for decoder := json.NewDecoder(bytes.NewReader(output)); decoder.More(); {
			var p linkedPackage
			if err := decoder.Decode(&p); err != nil {
				return nil, err
			}
			linked = append(linked, p)
		}
	}
	return linked, nil
}

var noticeName = regexp.MustCompile(`(?i)^(?:licen[cs]e|notice|copying|patents)(?:[-_]\w+)?(?:\.md|\.txt)?$`)

// findNotices returns the paths of the notices by their titles. A package may have its own, beside those of its module.
func findNotices(linked []linkedPackage) (map[string]string, error) {
	goRoot, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		return nil, fmt.Errorf("go env: %w", err)
	}
	notices := map[string]string{}
	for _, p := range linked {
		owner, top := "Go", strings.TrimSpace(string(goRoot))
		if p.Module != nil {
			if p.Module.Main {
				continue
			}
			owner, top = p.Module.Path+" "+p.Module.Version, p.Module.Dir
		}
		found := false
		for folder := p.Dir; strings.HasPrefix(folder, top); folder = filepath.Dir(folder) {
			entries, err := os.ReadDir(folder)
			if err != nil {
				return nil, err
			}
			for _, entry := range entries {
				if path := filepath.Join(folder, entry.Name()); !entry.IsDir() && noticeName.MatchString(entry.Name()) {
					notices[owner+": "+strings.TrimPrefix(path, top+"/")], found = path, true
				}
			}
		}
		if !found {
			return nil, fmt.Errorf("%s has no license in %s, and so must not be shipped", owner, top)
		}
	}
	return notices, nil
}

func writeNotices(w io.Writer, programs []string) error {
	linked, err := listLinked(programs)
	if err != nil {
		return err
	}
	notices, err := findNotices(linked)
	if err != nil {
		return err
	}
	all := []byte("speechfeed's programs hold the software below, each part under its own terms.\n")
	for _, title := range slices.Sorted(maps.Keys(notices)) {
		text, err := os.ReadFile(notices[title])
		if err != nil {
			return err
		}
		all = fmt.Appendf(all, "\n======== %s\n\n%s\n", title, bytes.TrimRight(text, "\r\n"))
	}
	_, err = w.Write(all)
	return err
}
