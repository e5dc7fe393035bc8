package daemon

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/pflag"
)

func configFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "speechfeed.yaml")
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
	declareFlags(flags, Coordinator.settings)
	if err := flags.Parse([]string{"--etcd", "x,y", "--etcd", "z"}); err != nil {
		t.Fatal(err)
	}
	want := settings{
		etcd: access{flag: "etcd", urls: []string{"x", "y", "z"}}, nats: access{flag: "nats", urls: []string{"a", "b"}},
		allow: []string{"/my data", "/more"}, socket: "s", cache: "c", logLevel: hclog.Debug, connectTimeout: 10 * time.Second,
	}
	if got, err := readSettings(flags); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v, want %+v", got, err, want)
	}
}

func TestBadSettingsGetOneClearLine(t *testing.T) {
	const servers = "etcd: http://127.0.0.1:1\nnats: nats://127.0.0.1:1\n"
	tests := []struct{ config, want string }{
		{"", "--allow (or SPEECHFEED_ALLOW) is missing"},
		{"alow: /data", `unknown key "alow"`},
		{"allow: {path: /data}", `unknown key "allow.path"`},
		{"allow: .\ncache: [a, b]", "cache takes one value"},
		{"allow: .\nlog-level: loud", `log-level is "loud"`},
		{"allow: .\nconnect-timeout: 10", "with its unit"},
		{"allow: no/such/folder", "no/such/folder"},
		{"allow: [", "reading the config file"},
		{"allow: .\netcd-user: me", "--etcd-user and --etcd-password go together"},
		{"allow: .\nnats-key: key.pem", "--nats-cert and --nats-key go together"},
		{"allow: .\nnats-password: 0123", "put the value of nats-password in quotes"},
		{"allow: .\nnats-token: secret\nnats-creds: file", "only one of"},
		{"allow: .\netcd-ca: ca.pem", "write https://"},
		{"allow: .\nnats-ca: no/ca.pem", "--nats-ca: open no/ca.pem"},
		{"allow: .\nnats-ca: settings.go", "holds no PEM certificate"},
		{"allow: .\nnats-creds: settings.go", "--nats-creds: settings.go"},
		{"allow: .\nhttp: nowhere", "--http"},
	}
	for _, tt := range tests {
		var stderr strings.Builder
		status := Worker.Run(t.Context(), []string{"--config", configFile(t, servers+tt.config)}, &stderr, &stderr)
		if got := stderr.String(); status != 1 || !strings.Contains(got, tt.want) || strings.Count(got, "\n") != 1 {
			t.Errorf("%q: status %d and %q, want %q", tt.config, status, got, tt.want)
		}
	}
}

func TestTheManualListsEverySetting(t *testing.T) {
	manual, err := os.ReadFile("../../docs/settings.md")
	if err != nil {
		t.Fatal(err)
	}
	for name := range known {
		if !strings.Contains(string(manual), "`--"+name+"`") {
			t.Errorf("docs/settings.md lacks --%s", name)
		}
	}
}
