package deploy

import (
	"debug/buildinfo"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestActionlintAcceptsTheReleaseWorkflow(t *testing.T) {
	t.Parallel()
	lint := exec.Command(find(t, "actionlint"), ".github/workflows/release.yml")
	lint.Dir = root
	if output, err := lint.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

func TestEachImageCarriesTheNotices(t *testing.T) {
	t.Parallel()
	stages, last := instructions(t)
	for _, target := range []string{last, "ffmpeg", "python", "trainer"} {
		if !slices.Contains(stages[target], "COPY --from=build /src/out/doc/ /usr/share/doc/speechfeed/") {
			t.Errorf("the target %s lacks them", target)
		}
	}
}

// requireNotices checks what the build stage has left in out against the modules that its programs really hold.
func requireNotices(t *testing.T, out string) {
	t.Helper()
	notices, err := os.ReadFile(filepath.Join(out, "doc", "NOTICES.txt"))
	must(t, err)
	wanted := []string{"== Go: LICENSE\n", "aws-sdk-go-v2 v", ": NOTICE.txt\n"}
	programs, err := filepath.Glob(filepath.Join(out, "bin", "*"))
	must(t, err)
	for _, program := range programs {
		info, err := buildinfo.ReadFile(program)
		must(t, err)
		for _, module := range info.Deps {
			wanted = append(wanted, "== "+module.Path+" "+module.Version+": ")
		}
	}
	for _, title := range wanted {
		if !strings.Contains(string(notices), title) {
			t.Errorf("the notices lack %q", title)
		}
	}
}
