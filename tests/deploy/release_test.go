package deploy

import (
	"os/exec"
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
