package daemon

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/pflag"
	"github.com/spf13/viper"

	"github.com/speechfeed/speechfeed/internal/storage"
)

type setting struct {
	usage    string
	fallback string
	list     bool
	required bool
}

// known holds every role's settings, so that the three can share a config file.
var known = map[string]setting{
	"etcd":            {usage: "`URL` of etcd, such as http://127.0.0.1:2379; several with commas", list: true, required: true},
	"nats":            {usage: "`URL` of NATS, such as nats://127.0.0.1:4222; several with commas", list: true, required: true},
	"allow":           {usage: "`DIR_OR_URL` under which manifests and audio may be read; several with commas", list: true, required: true},
	"socket":          {usage: "`PATH` of the Unix socket that trainers connect to", required: true},
	"cache":           {usage: "`DIR` for catalogs (default: speechfeed in the user's cache folder)"},
	"disk-cache":      {usage: "`DIR` for the remote shards of a batch.shard_window (default: the cache folder)"},
	"disk-cache-size": {usage: "the most `BYTES` kept there, such as 20GB, or 0", fallback: storage.DefaultCacheSize},
	"log-level":       {usage: "`LEVEL`: trace, debug, info, warn, error or off", fallback: "info"},
	"connect-timeout": {usage: "`TIME` to wait for each of etcd and NATS at the start", fallback: "10s"},
	"config":          {usage: "YAML, JSON or TOML `FILE` whose keys are these flags' names"},
	"http":            {usage: "`ADDR`, such as :9090, at which to serve /healthz, /readyz and /metrics"},

	"etcd-ca":       {usage: "PEM `FILE` of the authorities that vouch for etcd (default: the system's)"},
	"etcd-cert":     {usage: "PEM `FILE` of the certificate to show to etcd"},
	"etcd-key":      {usage: "PEM `FILE` of that certificate's key"},
	"etcd-user":     {usage: "`NAME` to log in to etcd with"},
	"etcd-password": {usage: "that user's `PASSWORD`; prefer the variable, since all users can see flags"},
	"nats-ca":       {usage: "PEM `FILE` of the authorities that vouch for NATS servers (default: the system's)"},
	"nats-cert":     {usage: "PEM `FILE` of the certificate to show to NATS, and with --nats-listen to workers"},
	"nats-key":      {usage: "PEM `FILE` of that certificate's key"},
	"nats-user":     {usage: "`NAME` to log in to NATS with"},
	"nats-password": {usage: "that user's `PASSWORD`; prefer the variable, since all users can see flags"},
	"nats-token":    {usage: "`TOKEN` to log in to NATS with; prefer the variable"},
	"nats-creds":    {usage: "credentials `FILE`, with a user's JWT and seed, to log in to NATS with"},

	"socket-group":   {usage: "`GROUP`, by name or number, whose members may connect too"},
	"nats-listen":    {usage: "`HOST:PORT` of a NATS server in this process, to which workers send its batches"},
	"nats-advertise": {usage: "`URL` at which workers reach that server (default: that of --nats-listen)"},
}

var common = []string{
	"etcd", "etcd-ca", "etcd-cert", "etcd-key", "etcd-user", "etcd-password",
	"nats", "nats-ca", "nats-cert", "nats-key", "nats-user", "nats-password", "nats-token", "nats-creds",
	"http", "log-level", "connect-timeout", "config",
}

type settings struct {
	etcd, nats                access
	allow                     []string
	cache, http               string
	diskCache, diskCacheSize  string
	socket, socketGroup       string
	natsListen, natsAdvertise string
	logLevel                  hclog.Level
	connectTimeout            time.Duration
}

func declareFlags(flags *pflag.FlagSet, own []string) {
	for _, name := range slices.Concat(common, own) {
		if s := known[name]; s.list {
			flags.StringSlice(name, nil, s.usage)
		} else {
			flags.String(name, s.fallback, s.usage)
		}
	}
}

func variable(name string) string {
	return "SPEECHFEED_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

func readSettings(flags *pflag.FlagSet) (s settings, err error) {
	v := viper.New()
	if err := v.BindPFlags(flags); err != nil {
		return s, err
	}
	for name := range known {
		v.MustBindEnv(name, variable(name))
	}
	if err := readConfig(v); err != nil {
		return s, err
	}
	for _, name := range slices.Sorted(maps.Keys(known)) {
		if known[name].required && flags.Lookup(name) != nil && len(list(v, name)) == 0 {
			return s, fmt.Errorf("--%s (or %s) is missing: %s", name, variable(name), strings.ReplaceAll(known[name].usage, "`", ""))
		}
	}
	s = settings{
		allow: list(v, "allow"), cache: v.GetString("cache"), http: v.GetString("http"),
		socket: v.GetString("socket"), socketGroup: v.GetString("socket-group"),
		natsListen: v.GetString("nats-listen"), natsAdvertise: v.GetString("nats-advertise"),
		logLevel: hclog.LevelFromString(v.GetString("log-level")),
	}
	if s.etcd, err = readAccess(v, "etcd"); err != nil {
		return s, err
	}
	if s.nats, err = readAccess(v, "nats"); err != nil {
		return s, err
	}
	if flags.Lookup("disk-cache") != nil { // The other roles may share the worker's config file, but not its disk.
		s.diskCache, s.diskCacheSize = v.GetString("disk-cache"), v.GetString("disk-cache-size")
	}
	if s.logLevel == hclog.NoLevel {
		return s, fmt.Errorf("log-level is %q: use trace, debug, info, warn, error or off", v.GetString("log-level"))
	}
	// viper would read a bare 10 as nanoseconds.
	if s.connectTimeout, err = time.ParseDuration(v.GetString("connect-timeout")); err != nil || s.connectTimeout <= 0 {
		return s, fmt.Errorf("connect-timeout is %q: give a positive time with its unit, such as 10s", v.GetString("connect-timeout"))
	}
	return s, nil
}

// readConfig refuses the keys that viper would ignore.
func readConfig(v *viper.Viper) error {
	path := v.GetString("config")
	if path == "" {
		return nil
	}
	file := viper.New()
	file.SetConfigFile(path)
	if err := file.ReadInConfig(); err != nil {
		return fmt.Errorf("reading the config file %s: %w", path, err)
	}
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(known)), func(key string) bool { return key == "config" })
	for _, key := range slices.Sorted(slices.Values(file.AllKeys())) {
		if !slices.Contains(keys, key) {
			return fmt.Errorf("%s: unknown key %q: the keys are %s", path, key, strings.Join(keys, ", "))
		}
		if _, isList := file.Get(key).([]any); isList && !known[key].list {
			return fmt.Errorf("%s: %s takes one value, not a list", path, key)
		}
		// YAML would turn 0123 into 83.
		if _, isText := file.Get(key).(string); !isText && (strings.HasSuffix(key, "-password") || strings.HasSuffix(key, "-token")) {
			return fmt.Errorf("%s: put the value of %s in quotes", path, key)
		}
	}
	return v.MergeConfigMap(file.AllSettings())
}

// list splits a string at commas, where viper would split it at spaces.
func list(v *viper.Viper, name string) []string {
	joined, ok := v.Get(name).(string)
	if !ok {
		return v.GetStringSlice(name)
	}
	var items []string
	for item := range strings.SplitSeq(joined, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}
