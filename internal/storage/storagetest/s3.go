package storagetest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go/encoding/httpbinding"

	"github.com/speechfeed/speechfeed/internal/base/processtest"
)

// The one user of the test server, and its one bucket.
const (
	AccessKey = "test-access-key"
	SecretKey = "test-secret-key"
	Bucket    = "corpus"
	// Domain is the name under which the server takes a bucket as a subdomain.
	Domain = "s3.test"
)

const startLimit = time.Minute

// S3 is a seaweedfs server. The AWS variables point at Proxy, which stands before it.
type S3 struct {
	Proxy *Server
	// Endpoint is the server's own URL.
	Endpoint string

	t testing.TB
}

// StartS3 runs weed from PATH until the test ends. Without it the test is skipped, or fails in CI.
func StartS3(t testing.TB) *S3 {
	t.Helper()
	program, err := exec.LookPath("weed")
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatal("weed is not on PATH: install seaweedfs")
	}
	if err != nil {
		t.Skip("weed, of seaweedfs, is not on PATH")
	}
	host, logFile := runWeed(t, program)
	s := &S3{t: t, Endpoint: "http://" + host}
	t.Cleanup(func() {
		if output, _ := os.ReadFile(logFile); t.Failed() {
			t.Logf("the end of weed's log:\n%s", output[max(0, len(output)-2000):])
		}
	})
	for start := time.Now(); s.ready() != nil; time.Sleep(100 * time.Millisecond) {
		if time.Since(start) > startLimit {
			t.Fatalf("weed did not start: %v", s.ready())
		}
	}
	s.Proxy = Serve(t, ProxyTo(host))
	UseEndpoint(t, s.Proxy.URL)
	return s
}

// ProxyTo passes requests on with their Host, which signatures cover.
func ProxyTo(host string) *httputil.ReverseProxy {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: host})
	proxy.Transport, proxy.ErrorLog = &http.Transport{MaxIdleConnsPerHost: 1024}, log.New(io.Discard, "", 0)
	return proxy
}

// UseEndpoint points the AWS variables at a test server.
func UseEndpoint(t testing.TB, endpoint string) {
	WithoutSettings(t)
	// The SDK's logins pass over the common variable.
	for _, service := range []string{"", "_STS", "_SSO", "_SSO_OIDC"} {
		t.Setenv("AWS_ENDPOINT_URL"+service, endpoint)
	}
	t.Setenv("AWS_ACCESS_KEY_ID", AccessKey)
	t.Setenv("AWS_SECRET_ACCESS_KEY", SecretKey)
}

// WithoutSettings hides the user's own variables and logins of every store.
func WithoutSettings(t testing.TB) {
	for _, setting := range os.Environ() {
		name, _, _ := strings.Cut(setting, "=")
		if storeVariable.MatchString(name) {
			t.Setenv(name, "")
			os.Unsetenv(name)
		}
	}
	none := filepath.Join(t.TempDir(), "none")
	for _, name := range []string{"AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "CLOUDSDK_CONFIG", "AZURE_CONFIG_DIR", "HF_HOME"} {
		t.Setenv(name, none)
	}
}

var storeVariable = regexp.MustCompile(`^(?:AWS|AZURE|GOOGLE|HF|HUGGING_FACE|STORAGE_EMULATOR|SPEECHFEED_(?:S3|GS|AZ))_`)

func runWeed(t testing.TB, program string) (host, logFile string) {
	folder := t.TempDir()
	users := fmt.Sprintf(`{"identities": [{"name": "test", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin", "Read", "Write", "List"]}]}`,
		AccessKey, SecretKey)
	output, err := os.Create(filepath.Join(folder, "log"))
	if err = errors.Join(err, os.WriteFile(filepath.Join(folder, "users.json"), []byte(users), 0o600)); err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	args := []string{
		"-logtostderr", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none",
		"-master.electionTimeout=100ms", "-master.heartbeatInterval=20ms", "-master.volumeSizeLimitMB=1024", "-volume.minFreeSpace=0", "-volume.max=64", "-filer.localSocket=filer.sock",
		"-s3", "-s3.domainName=" + Domain, "-s3.ip.bind=127.0.0.1", "-s3.config=users.json", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock",
	}
	ports := freePorts(t, 8)
	for i, part := range []string{"s3", "master", "volume", "filer"} {
		args = append(args, "-"+part+".port="+ports[2*i], "-"+part+".port.grpc="+ports[2*i+1])
	}
	weed := exec.Command(program, args...)
	weed.Dir, weed.Stdout, weed.Stderr = folder, output, output
	weed.Env = []string{"HOME=" + folder, "TMPDIR=" + folder}
	exited, err := processtest.Start(weed)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = weed.Process.Kill() // It may have ended by itself.
		<-exited
	})
	return "127.0.0.1:" + ports[0], output.Name()
}

func freePorts(t testing.TB, count int) (ports []string) {
	for range count {
		_, port, _ := net.SplitHostPort(processtest.FreeAddress(t))
		ports = append(ports, port)
	}
	return ports
}

func (s *S3) ready() error {
	_ = s.put("", nil) // The bucket may exist from an earlier try.
	return s.put("/ready", []byte("ready"))
}

// put writes to a path in the bucket, or with an empty one makes the bucket.
func (s *S3) put(path string, content []byte) error {
	const unsigned = "UNSIGNED-PAYLOAD"
	request, err := http.NewRequest(http.MethodPut, s.Endpoint+"/"+Bucket+httpbinding.EscapePath(path, false), bytes.NewReader(content))
	if err != nil {
		return err
	}
	request.Header.Set("X-Amz-Content-Sha256", unsigned)
	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
	if err := signer.SignHTTP(s.t.Context(), aws.Credentials{AccessKeyID: AccessKey, SecretAccessKey: SecretKey}, request, unsigned, "s3", "us-east-1", time.Now()); err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("writing %s: %s", path, response.Status)
	}
	return nil
}

// Upload copies a folder's files to a prefix, and returns its URL.
func (s *S3) Upload(folder, prefix string) string {
	s.t.Helper()
	err := fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(folder, name))
		if err != nil {
			return err
		}
		// The first large file waits for weed to make its volumes, which it sometimes gives up on.
		for start := time.Now(); ; time.Sleep(100 * time.Millisecond) {
			if err := s.put("/"+prefix+"/"+name, content); err == nil || time.Since(start) > startLimit {
				return err
			}
		}
	})
	if err != nil {
		s.t.Fatal(err)
	}
	return "s3://" + Bucket + "/" + prefix
}
