package daemon

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"

	"github.com/speechfeed/speechfeed/tests/e2e/cluster"
)

func configFile(t *testing.T, text string) string { return writeFile(t, "speechfeed.yaml", text) }

func writeFile(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAFlagBeatsAVariableBeatsTheFile(t *testing.T) {
	t.Setenv("SPEECHFEED_CONFIG", configFile(t, "\ufeffetcd: file\r\nnats: [a, b]\r\nallow: file\r\nlog-level: debug\r\nsocket: s\r\n"))
	t.Setenv("SPEECHFEED_ETCD", "variable")
	t.Setenv("SPEECHFEED_ALLOW", "/my data, /more")
	t.Setenv("SPEECHFEED_CACHE", "c")
	t.Setenv("SPEECHFEED_SOCKET", "")
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	declareFlags(flags, []string{"allow", "cache"})
	if err := flags.Parse([]string{"--etcd", "x,y", "--etcd", "z"}); err != nil {
		t.Fatal(err)
	}
	want := Settings{
		etcd: serverAccess{flag: "etcd", urls: []string{"x", "y", "z"}}, nats: serverAccess{flag: "nats", urls: []string{"a", "b"}},
		Allow: []string{"/my data", "/more"}, Socket: "s", Cache: "c", logLevel: hclog.Debug, connectTimeout: 10 * time.Second, pool: DefaultPool,
	}
	if got, err := readSettings(flags); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v, want %+v", got, err, want)
	}
}

// savings returns a text in the ways that editors save it.
func savings(t *testing.T, text string) map[string]string {
	windows := strings.ReplaceAll(text, "\n", "\r\n")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	if err != nil {
		t.Fatal(err)
	}
	return map[string]string{"plain": text, "BOM and CRLF": "\ufeff" + windows, "UTF-16": wide, "CR": strings.ReplaceAll(text, "\n", "\r")}
}

func TestAConfigMeansTheSameHoweverItIsSaved(t *testing.T) {
	t.Setenv("HOME", "/home/me")
	t.Setenv("SPEECHFEED_NATS_USER", "\ufeffme\r\n")
	t.Setenv("SPEECHFEED_HTTP", ":80\r")
	want := Settings{
		etcd: serverAccess{flag: "etcd", urls: []string{"a"}}, nats: serverAccess{flag: "nats", urls: []string{"b"}, user: "me", password: "0123"},
		Allow: []string{"/é", "1.10"}, Cache: "/home/me/c", SocketGroup: "750", http: ":80", logLevel: hclog.Info, connectTimeout: 10 * time.Second, pool: DefaultPool,
	}
	for name, text := range map[string]string{
		"a.YML":  "etcd: a\nNATS: b\nallow: |\n  /é\n  1.10\nlog-level:\n---\nnats-password: 0123\ncache: ~/c\nsocket-group: 750\n",
		"a.json": "{\n\t\"etcd\": \"a\",\n\t\"nats\":\"b\",\n\t" + `"allow": ["\/\u00e9", 1.10], "nats-password": "0123", "cache": "~/c", "socket-group": 750}`,
		"a.toml": "etcd = 'a'\nnats = 'b'\nallow = ['/é', '1.10']\nnats-password = '0123'\ncache = '~/c'\nsocket-group = 750\n",
	} {
		for how, saved := range savings(t, text) {
			t.Setenv("SPEECHFEED_CONFIG", writeFile(t, name, saved))
			flags := pflag.NewFlagSet("", pflag.ContinueOnError)
			declareFlags(flags, []string{"allow", "cache"})
			if got, err := readSettings(flags); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%s, %s: got %+v, %v", name, how, got, err)
			}
		}
	}
}

func TestCertificatesAreReadHoweverTheyAreSaved(t *testing.T) {
	id := cluster.NewIdentity(t)
	resave := func(path, how string) string {
		content, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return writeFile(t, "file.pem", savings(t, string(content))[how])
	}
	for how := range savings(t, "") {
		a := serverAccess{ca: resave(id.CA, how), cert: resave(id.Cert, how), key: resave(id.Key, how)}
		if _, err := a.clientTLS(); err != nil {
			t.Errorf("%s: %v", how, err)
		}
	}
}

func TestCertificatesBesidePlainHTTPAreRefused(t *testing.T) {
	for _, address := range []string{"http://etcd:2379", "HTTP://etcd:2379"} {
		a := serverAccess{flag: "etcd", ca: "ca.pem"}
		if err := a.addURL(address); err == nil || !strings.Contains(err.Error(), "write https://") {
			t.Errorf("%s gives %v", address, err)
		}
	}
}

func TestAMisspeltVariableIsNamed(t *testing.T) {
	t.Setenv("SPEECHFEED_NATS_PASWORD", "secret")
	t.Setenv("SPEECHFEED_NATS_USER", "me")
	if got := unknownVariables(); !slices.Contains(got, "SPEECHFEED_NATS_PASWORD") || slices.Contains(got, "SPEECHFEED_NATS_USER") {
		t.Errorf("the unknown variables are %q", got)
	}
}

func TestTheManualListsEverySetting(t *testing.T) {
	manual, err := os.ReadFile("../../docs/settings.md")
	if err != nil {
		t.Fatal(err)
	}
	for name := range allSettings {
		if !strings.Contains(string(manual), "`--"+name+"`") {
			t.Errorf("docs/settings.md lacks --%s", name)
		}
	}
}
