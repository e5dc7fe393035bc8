// Command lending-runc is runc for an engine that builds on stand-in images. It mounts the host's folders that an image's
// variable BORROWED lists, so that no stand-in need hold a compiler's cache or PyTorch. It changes nothing else.
//
// BORROWED has entries of the form SOURCE[:TARGET[:rw]], with "|" between them, since a path may hold spaces.
// The real runc must be on PATH as real-runc.
package main

import (
	"bytes"
	"encoding/json"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

func main() {
	if at := slices.Index(os.Args, "--bundle"); at > 0 {
		if err := addMounts(filepath.Join(os.Args[at+1], "config.json")); err != nil {
			log.Fatal(err)
		}
	}
	runc, err := exec.LookPath("real-runc")
	if err == nil {
		err = syscall.Exec(runc, os.Args, os.Environ())
	}
	log.Fatal(err)
}

func addMounts(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var config map[string]any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber() // A limit may be too large for a float.
	if err := decoder.Decode(&config); err != nil {
		return err
	}
	variables, _ := config["process"].(map[string]any)["env"].([]any)
	for _, variable := range variables {
		if list, found := strings.CutPrefix(variable.(string), "BORROWED="); found {
			for entry := range strings.SplitSeq(list, "|") {
				config["mounts"] = append(config["mounts"].([]any), mountOf(entry))
			}
		}
	}
	if text, err = json.Marshal(config); err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o600)
}

func mountOf(entry string) map[string]any {
	parts := strings.Split(entry, ":")
	source, target, access := parts[0], parts[0], "ro"
	if len(parts) > 1 {
		target = parts[1]
	}
	if len(parts) > 2 {
		access = parts[2]
	}
	return map[string]any{"type": "bind", "source": source, "destination": target, "options": []string{"rbind", "rprivate", access}}
}
