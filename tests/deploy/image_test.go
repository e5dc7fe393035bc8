package deploy

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// instructions returns the Dockerfile's lines, by stage.
func instructions(t *testing.T) (stages map[string][]string, last string) {
	stages = map[string][]string{}
	for line := range strings.Lines(read(t, "Dockerfile")) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "FROM ") {
			_, last, _ = strings.Cut(line, " AS ")
		}
		stages[last] = append(stages[last], line)
	}
	return stages, last
}

// copied returns what an instruction takes from the clone.
func copied(instruction string) []string {
	words := strings.Fields(instruction)
	if !strings.HasPrefix(instruction, "COPY ") || strings.HasPrefix(words[1], "--from") {
		return nil
	}
	return slices.DeleteFunc(words[1:len(words)-1], func(word string) bool { return strings.HasPrefix(word, "--") })
}

func TestTheDockerfileCopiesWhatIsThereAndRunsAsAUser(t *testing.T) {
	t.Parallel()
	stages, last := instructions(t)
	for _, stage := range stages {
		for _, instruction := range stage {
			for _, path := range copied(instruction) {
				if _, err := os.Stat(filepath.Join(root, path)); err != nil || !strings.Contains(read(t, ".dockerignore"), "\n!"+path+"\n") {
					t.Errorf("%s is not in the clone, or .dockerignore leaves it out", path)
				}
			}
		}
	}
	for _, target := range []string{last, "ffmpeg", "python"} {
		if !slices.Contains(stages[target], "USER 65532:65532") {
			t.Errorf("the target %s does not run as the chart's user", target)
		}
	}
}

func TestTheBuildStageMakesStaticPrograms(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the build stage runs on Linux")
	}
	t.Parallel()
	stages, _ := instructions(t)
	context := t.TempDir()
	for _, instruction := range stages["build"] {
		script, isRun := strings.CutPrefix(instruction, "RUN ")
		cmd := exec.Command("sh", "-ec", script)
		cmd.Dir, cmd.Env = context, append(os.Environ(), "TARGETARCH="+runtime.GOARCH)
		if paths := copied(instruction); paths != nil {
			cmd = exec.Command("cp", slices.Concat([]string{"-R", "--parents"}, paths, []string{context})...)
			cmd.Dir = root
		} else if !isRun || script == "go mod download" { // The modules in use are here already.
			continue
		}
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", instruction, err, output)
		}
	}
	for _, name := range append([]string{"speechfeed", "check-epoch", "make-credentials"}, daemons...) {
		program, err := elf.Open(filepath.Join(context, "out/bin", name))
		must(t, err)
		if program.Section(".interp") != nil {
			t.Errorf("%s needs a dynamic loader", name)
		}
		program.Close()
	}
	requireNotices(t, filepath.Join(context, "out"))
}
