package deploy

import (
	"debug/buildinfo"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/speechfeed/speechfeed/internal/audio"
	"github.com/speechfeed/speechfeed/internal/job/jobtest"
)

const (
	defaultImage = "localhost/speechfeed:0.1.0"
	// packages stand for those that a site's functions import.
	packages  = "six idna"
	dockerRun = "docker run --rm --network none "
)

// buildTrainer runs the command at the head of the trainer's Job, and returns the image's name.
func buildTrainer(t *testing.T, e *engine) string {
	_, command, _ := strings.Cut(read(t, "deploy/helm/trainer-job.yaml"), "#   docker build")
	command, _, _ = strings.Cut(command, "\n")
	e.shell(t, "docker build"+command)
	return "localhost/speechfeed-trainer:0.1.0"
}

func testDefaultImage(t *testing.T, e *engine) {
	e.shell(t, fromManual(t, "docker build -t "+defaultImage)[0])
	requireDaemonFiles(t, e, defaultImage)
	e.expect(t, dockerRun+defaultImage, "Usage:")
	e.expect(t, dockerRun+defaultImage+" speechfeed index /example/job.yaml 2>&1", "44 utterances")
}

func testFFmpegImage(t *testing.T, e *engine) {
	e.shell(t, "docker build --target ffmpeg -t with-ffmpeg .")
	requireDaemonFiles(t, e, "with-ffmpeg")
	requireFFmpeg(t, e, "with-ffmpeg")
}

func testPythonImage(t *testing.T, e *engine) {
	e.shell(t, "docker build --target python --build-arg PACKAGES="+quoted(packages)+" -t with-python .")
	requireDaemonFiles(t, e, "with-python")
	requireFFmpeg(t, e, "with-python")
	e.expect(t, dockerRun+"with-python python3 -c 'import idna, jinja2, numpy, six; print(numpy.__file__)'", "/usr/local/")
}

func testTrainerImage(t *testing.T, e *engine) {
	image := buildTrainer(t, e)
	requireUser(t, e, image, "1000:1000")
	requireNotices(t, copyOut(t, e, image, "/usr/share/doc/speechfeed"), copyOut(t, e, image, "/src/bin"))
	// The image has no corpus, and its loader starts a server of its own.
	job := writeArchives(t, "/mnt/trainer")
	e.expect(t, dockerRun+"-v /mnt/trainer:/mnt/trainer:ro "+image+" python /example/train.py --epochs 1 --job "+job, "epoch 0: loss")
}

// requireFFmpeg reads a format that speechfeed has no decoder for.
func requireFFmpeg(t *testing.T, e *engine, image string) {
	folder := jobtest.NewFolder(t)
	folder.WriteSpeech("a.wav", 16000, 16000)
	folder.WriteLines("data.list", `{"key": "a", "wav": "a.wma"}`)
	folder.WriteLines("job.yaml", "data: data.list", "mode: valid", "batch: {size: 1}")
	e.shell(t, "cd "+quoted(folder.Path)+" && ffmpeg -i a.wav a.wma && chmod -R a+rX .")
	dump := " speechfeed dump /data/job.yaml --out /tmp/out 2>&1"
	e.expect(t, dockerRun+"-v "+quoted(folder.Path+":/data:ro")+" "+image+dump, "wrote 1 batch")
	_, err := e.try(t, dockerRun+"-v "+quoted(folder.Path+":/data:ro")+" "+defaultImage+dump)
	jobtest.RequireError(t, err, audio.ErrNeedsFFmpeg.Error())
}

func requireUser(t *testing.T, e *engine, image, want string) {
	t.Helper()
	if user := e.shell(t, "docker inspect --format {{.Config.User}} "+image); user != want {
		t.Errorf("%s runs as %q, want %s", image, user, want)
	}
}

// copyOut returns a copy of an image's folder, with its owners.
func copyOut(t *testing.T, e *engine, image, folder string) string {
	into := t.TempDir()
	e.shell(t, "container=$(docker create "+image+" none)\n"+
		"docker cp $container:"+folder+" - | tar --extract --numeric-owner --directory "+quoted(into)+"\ndocker rm $container")
	return filepath.Join(into, filepath.Base(folder))
}

func requireDaemonFiles(t *testing.T, e *engine, image string) {
	requireUser(t, e, image, "65532:65532")
	programs, run, cache := copyOut(t, e, image, "/usr/local/bin"), copyOut(t, e, image, "/run"), copyOut(t, e, image, "/var/cache")
	requireNotices(t, copyOut(t, e, image, "/usr/share/doc/speechfeed"), programs)
	owners := map[string]uint32{run: 0, run + "/credentials": 65532, run + "/speechfeed": 65532, cache: 0, cache + "/speechfeed": 65532}
	for _, name := range append([]string{"speechfeed", "check-epoch", "make-credentials"}, daemons...) {
		owners[filepath.Join(programs, name)] = 0
	}
	for path, want := range owners {
		info, err := os.Stat(path)
		must(t, err)
		if owner := info.Sys().(*syscall.Stat_t).Uid; owner != want || info.Mode().Perm() != 0o755 {
			t.Errorf("in %s, %s has the owner %d and the mode %v, want %d and 0755", image, filepath.Base(path), owner, info.Mode(), want)
		}
	}
}

// requireNotices checks an image's documents against the modules that its programs really hold.
func requireNotices(t *testing.T, documents, programs string) {
	t.Helper()
	license, err := os.ReadFile(filepath.Join(documents, "LICENSE"))
	if err != nil || string(license) != read(t, "LICENSE") {
		t.Errorf("the image lacks the license: %v", err)
	}
	notices, err := os.ReadFile(filepath.Join(documents, "NOTICES.txt"))
	must(t, err)
	wanted := []string{"== Go: LICENSE\n", "aws-sdk-go-v2 v", ": NOTICE.txt\n"}
	files, _ := filepath.Glob(filepath.Join(programs, "*"))
	for _, file := range files {
		info, err := buildinfo.ReadFile(file)
		if err != nil {
			continue // It is one of the base image's.
		}
		for _, module := range info.Deps {
			wanted = append(wanted, "== "+module.Path+" "+module.Version+": ")
		}
	}
	if len(wanted) < 50 {
		t.Errorf("the programs in %s hold only these modules: %q", programs, wanted)
	}
	for _, title := range wanted {
		if !strings.Contains(string(notices), title) {
			t.Errorf("the notices lack %q", title)
		}
	}
}
