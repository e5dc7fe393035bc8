package jobtest

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/speechfeed/speechfeed/internal/python/runner"
)

// interpreter returns the one that `make test` installs into the clone, or else the user's.
var interpreter = sync.OnceValue(func() string {
	_, file, _, _ := runtime.Caller(0)
	for _, name := range []string{filepath.Join(file, "../../../../.venv/bin/python"), runner.UsersInterpreter()} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return runner.UsersInterpreter()
})

var importNumPy = sync.OnceValue(func() error { return exec.Command(interpreter(), "-c", "import numpy").Run() })

// Interpreter returns the path of the Python that folders use. Unless that has NumPy, it skips the test, or fails it if CI is true.
func Interpreter(t testing.TB) string {
	t.Helper()
	if err := importNumPy(); err != nil && os.Getenv("CI") == "true" {
		t.Fatalf("%s cannot import NumPy: %v", interpreter(), err)
	} else if err != nil {
		t.Skipf("%s cannot import NumPy: run make test", interpreter())
	}
	return interpreter()
}
