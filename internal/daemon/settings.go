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
	"allow":           {usage: "`DIR` under which manifests and audio may be read; several with commas", list: true, required: true},
	"socket":          {usage: "`PATH` of the Unix socket that trainers connect to", required: true},
	"cache":           {usage: "`DIR` for catalogs (default: speechfeed in the user's cache folder)"},
	"log-level":       {usage: "`LEVEL`: trace, debug, info, warn, error or off", fallback: "info"},
	"connect-timeout": {usage: "`TIME` to wait for each of etcd and NATS at the start", fallback: "10s"},
	"config":          {usage: "YAML, JSON or TOML `FILE` whose keys are these flags' names"},
}

type settings struct {
	etcd, nats, allow []string
	socket, cache     string
	logLevel          hclog.Level
	connectTimeout    time.Duration
}

func declareFlags(flags *pflag.FlagSet, own []string) {
	for _, name := range append([]string{"etcd", "nats", "log-level", "connect-timeout", "config"}, own...) {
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
		etcd: list(v, "etcd"), nats: list(v, "nats"), allow: list(v, "allow"),
		socket: v.GetString("socket"), cache: v.GetString("cache"), logLevel: hclog.LevelFromString(v.GetString("log-level")),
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
