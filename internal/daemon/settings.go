package daemon

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/pflag"
	"github.com/spf13/viper"

	"github.com/speechfeed/speechfeed/internal/storage/cachedir"
)

// DefaultPool is the name of a pool that has been given none.
const DefaultPool = "default"

// poolName keeps a name from changing the meaning of a key or a subject, and two from differing only in case.
var poolName = regexp.MustCompile(`^[0-9a-z_-]{1,63}$`)

// setting describes one flag, which is a variable and a key of the config file too.
type setting struct {
	usage string
	// fallback is its default.
	fallback string
	// list means that it takes several values, and path that a value may start with ~/.
	list, path bool
	// required holds only for the roles that have the flag.
	required bool
}

// allSettings holds every role's settings, so that the three can share a config file.
var allSettings = map[string]setting{
	"etcd":            {usage: "`URL` of etcd, such as http://127.0.0.1:2379; several with commas", list: true, required: true},
	"nats":            {usage: "`URL` of NATS, such as nats://127.0.0.1:4222; several with commas", list: true, required: true},
	"allow":           {usage: "`DIR_OR_URL` under which manifests and audio may be read; several with commas", path: true, list: true, required: true},
	"socket":          {usage: "`PATH` of the Unix socket that trainers connect to", path: true, required: true},
	"cache":           {usage: "`DIR` for catalogs (default: speechfeed in the user's cache folder)", path: true},
	"python":          {usage: "`INTERPRETER` with which jobs may run their own code, with this daemon's rights (default: they may not)", path: true},
	"disk-cache":      {usage: "`DIR` for the remote shards of a batch.shard_window (default: the cache folder)", path: true},
	"disk-cache-size": {usage: "the most `BYTES` kept there, such as 20GB, or 0", fallback: cachedir.DefaultDiskCacheSize},
	"plan-memory":     {usage: "the most `BYTES` that the plans of all jobs may take, such as 16GB (default: half of the memory)"},
	"pool":            {usage: "`NAME` of the pool, by which several can share an etcd and a NATS", fallback: DefaultPool},
	"log-level":       {usage: "`LEVEL`: trace, debug, info, warn, error or off", fallback: "info"},
	"connect-timeout": {usage: "`TIME` to wait for each of etcd and NATS at the start", fallback: "10s"},
	"config":          {usage: "YAML, JSON or TOML `FILE` whose keys are these flags' names", path: true},
	"http":            {usage: "`ADDR`, such as :9090, at which to serve /healthz, /readyz and /metrics"},

	"etcd-ca":       {usage: "PEM `FILE` of the authorities that vouch for etcd (default: the system's)", path: true},
	"etcd-cert":     {usage: "PEM `FILE` of the certificate to show to etcd", path: true},
	"etcd-key":      {usage: "PEM `FILE` of that certificate's key", path: true},
	"etcd-user":     {usage: "`NAME` to log in to etcd with"},
	"etcd-password": {usage: "that user's `PASSWORD`; prefer the variable, since all users can see flags"},
	"nats-ca":       {usage: "PEM `FILE` of the authorities that vouch for NATS (default: the system's)", path: true},
	"nats-cert":     {usage: "PEM `FILE` of the certificate to show to NATS", path: true},
	"nats-key":      {usage: "PEM `FILE` of that certificate's key", path: true},
	"nats-user":     {usage: "`NAME` to log in to NATS with"},
	"nats-password": {usage: "that user's `PASSWORD`; prefer the variable, since all users can see flags"},
	"nats-token":    {usage: "`TOKEN` to log in to NATS with; prefer the variable"},
	"nats-creds":    {usage: "credentials `FILE`, with a user's JWT and seed, to log in to NATS with", path: true},

	"socket-group":   {usage: "`GROUP`, by name or number, whose members may connect too"},
	"nats-listen":    {usage: "`HOST:PORT` of a NATS server in this process, to which workers send its batches"},
	"nats-advertise": {usage: "`URL` at which workers reach that server (default: that of --nats-listen)"},
}

var commonSettings = []string{
	"etcd", "etcd-ca", "etcd-cert", "etcd-key", "etcd-user", "etcd-password",
	"nats", "nats-ca", "nats-cert", "nats-key", "nats-user", "nats-password", "nats-token", "nats-creds",
	"pool", "http", "log-level", "connect-timeout", "config",
}

// Settings are what a daemon's flags, variables and config file say. Those of other roles are empty.
type Settings struct {
	Allow                     []string
	Python                    string
	Cache, PlanMemory         string
	DiskCache, DiskCacheSize  string
	Socket, SocketGroup       string
	NATSListen, NATSAdvertise string

	etcd, nats     serverAccess
	pool, http     string
	logLevel       hclog.Level
	connectTimeout time.Duration
}

func declareFlags(flags *pflag.FlagSet, own []string) {
	for _, name := range slices.Concat(commonSettings, own) {
		if s := allSettings[name]; s.list {
			flags.StringSlice(name, nil, s.usage)
		} else {
			flags.String(name, s.fallback, s.usage)
		}
	}
}

func variableName(name string) string {
	return "SPEECHFEED_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

func readSettings(flags *pflag.FlagSet) (s Settings, err error) {
	v := viper.New()
	if err := v.BindPFlags(flags); err != nil {
		return s, err
	}
	for name := range allSettings {
		v.MustBindEnv(name, variableName(name))
	}
	if path := textSetting(v, "config"); path != "" {
		file, err := readConfig(path)
		if err != nil {
			return s, err
		}
		maps.DeleteFunc(file, func(_ string, value any) bool { return value == "" }) // Like an empty variable, it leaves the default.
		if err := v.MergeConfigMap(file); err != nil {
			return s, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(allSettings)) {
		if allSettings[name].required && flags.Lookup(name) != nil && len(listSetting(v, name)) == 0 {
			return s, fmt.Errorf("--%s (or %s) is missing: %s", name, variableName(name), strings.ReplaceAll(allSettings[name].usage, "`", ""))
		}
	}
	s = Settings{
		Allow: listSetting(v, "allow"), Cache: textSetting(v, "cache"), http: textSetting(v, "http"),
		Socket: textSetting(v, "socket"), SocketGroup: textSetting(v, "socket-group"),
		NATSListen: textSetting(v, "nats-listen"), NATSAdvertise: textSetting(v, "nats-advertise"),
		Python: textSetting(v, "python"), PlanMemory: textSetting(v, "plan-memory"), pool: textSetting(v, "pool"),
		logLevel: hclog.LevelFromString(textSetting(v, "log-level")),
	}
	s.etcd, err = readAccess(v, "etcd")
	if err != nil {
		return s, err
	}
	s.nats, err = readAccess(v, "nats")
	if err != nil {
		return s, err
	}
	if flags.Lookup("disk-cache") != nil { // The other roles may share the worker's config file, but not its disk.
		s.DiskCache, s.DiskCacheSize = textSetting(v, "disk-cache"), textSetting(v, "disk-cache-size")
	}
	if !poolName.MatchString(s.pool) {
		return s, fmt.Errorf("pool is %q: give up to 63 lower-case letters, digits, - and _", s.pool)
	}
	if s.logLevel == hclog.NoLevel {
		return s, fmt.Errorf("log-level is %q: use trace, debug, info, warn, error or off", textSetting(v, "log-level"))
	}
	// viper would read a bare 10 as nanoseconds.
	s.connectTimeout, err = time.ParseDuration(textSetting(v, "connect-timeout"))
	if err != nil || s.connectTimeout <= 0 {
		return s, fmt.Errorf("connect-timeout is %q: give a positive time with its unit, such as 10s", textSetting(v, "connect-timeout"))
	}
	return s, nil
}

// textSetting returns a setting without what a variable brings along from the file that it was made of.
func textSetting(v *viper.Viper, name string) string {
	return expandHome(name, strings.TrimRight(strings.TrimPrefix(v.GetString(name), "\ufeff"), "\r\n"))
}

// listSetting splits a string at commas and line ends, where viper would split it at spaces.
func listSetting(v *viper.Viper, name string) (items []string) {
	given := v.GetStringSlice(name)
	if _, isJoined := v.Get(name).(string); isJoined {
		given = strings.FieldsFunc(textSetting(v, name), func(r rune) bool { return r == ',' || r == '\n' })
	}
	for _, item := range given {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, expandHome(name, item))
		}
	}
	return items
}

// expandHome expands the ~/ of a path, which no shell has done in a file or after --flag=.
func expandHome(name, value string) string {
	rest, found := strings.CutPrefix(value, "~/")
	home, err := os.UserHomeDir()
	if !found || !allSettings[name].path || err != nil {
		return value
	}
	return filepath.Join(home, rest)
}

// otherVariables are read by the commands, the loader or the storage.
var otherVariables = []string{
	"SPEECHFEED_BIN", "SPEECHFEED_KEEP_AFFINITY", "SPEECHFEED_S3_ADDRESSING", "SPEECHFEED_S3_REQUESTER_PAYS",
	"SPEECHFEED_S3_INSTANCE_ROLE", "SPEECHFEED_GS_ENDPOINT", "SPEECHFEED_GS_INSTANCE_ROLE", "SPEECHFEED_AZ_INSTANCE_ROLE",
}

// unknownVariables are no error, since Kubernetes sets some for each Service whose name starts as ours do.
func unknownVariables() (unknown []string) {
	expected := slices.Clone(otherVariables)
	for name := range allSettings {
		expected = append(expected, variableName(name))
	}
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if strings.HasPrefix(strings.ToUpper(name), "SPEECHFEED_") && !slices.Contains(expected, name) {
			unknown = append(unknown, name)
		}
	}
	return unknown
}
