package e2e

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/text/encoding/unicode"

	"github.com/speechfeed/speechfeed/internal/consumer/socket"
	"github.com/speechfeed/speechfeed/internal/control"
	"github.com/speechfeed/speechfeed/internal/control/message"
	"github.com/speechfeed/speechfeed/internal/control/status"
	"github.com/speechfeed/speechfeed/internal/job/jobtest"
	"github.com/speechfeed/speechfeed/tests/e2e/cluster"
)

const secret = "s3cret-word"

// need turns a call's error into the failure of a test.
func need[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// secure closes both servers to strangers, and returns the variables that let a daemon in.
func secure(c *cluster.Cluster, id cluster.Identity) (env []string, root *clientv3.Client) {
	root = c.SecureEtcd(id, secret)
	c.RestartNATS("--tlsverify", "--tlscert", id.Cert, "--tlskey", id.Key, "--tlscacert", id.CA, "--user", "writer", "--pass", secret)
	for _, server := range []string{"SPEECHFEED_ETCD_", "SPEECHFEED_NATS_"} {
		env = append(env, server+"CA="+id.CA, server+"CERT="+id.Cert, server+"KEY="+id.Key, server+"USER=writer", server+"PASSWORD="+secret+"\n")
	}
	return env, root
}

// startRoles returns a coordinator, a worker and a consumer that listens.
func startRoles(c *cluster.Cluster, env []string, consumerFlags ...string) []*cluster.Process {
	roles := []*cluster.Process{c.Daemon("coordinator", env), c.Daemon("worker", env), c.Daemon("consumer", env, consumerFlags...)}
	for i, phrase := range []string{"leading", "joined", "listening"} {
		roles[i].Await(phrase)
	}
	return roles
}

func TestASecuredPoolOutlivesItsTokensAndKeepsItsSecrets(t *testing.T) {
	t.Parallel()
	folder, job := bulkyCorpus(t) // The feeds must not have ended when the faults come.
	c, id, own := cluster.New(t, folder.Path), cluster.NewIdentity(t), cluster.FreeAddress(t)
	env, root := secure(c, id)
	roles := startRoles(c, env, "--nats-listen", own)
	standby := c.Daemon("coordinator", env)
	standby.Await("standing by")
	tr := cluster.Train(t, c.Socket, cluster.NewDump(t, job, 3, 3))
	tr.Take(10)
	held := fmt.Sprint(need(root.Get(t.Context(), "/", clientv3.WithPrefix()))(t).Kvs)
	if !strings.Contains(held, "nats://"+own) || strings.Contains(held, secret) {
		t.Errorf("etcd must hold the consumer's server and no secret: %s", held)
	}

	broker := recordOf(t, root).Broker
	dial := func(b message.Broker, login ...nats.Option) (*nats.Conn, error) {
		return connect(own, append(control.BrokerDialer(b).Options, login...)...)
	}
	need(dial(broker))(t).Close()
	if _, err := dial(message.Broker{Certificate: broker.Certificate}, nats.UserInfo("writer", secret)); !errors.Is(err, nats.ErrAuthorization) {
		t.Errorf("the pool's login got %v from the consumer's server", err)
	}
	_, err := dial(message.Broker{Token: broker.Token, Certificate: string(need(os.ReadFile(id.CA))(t))})
	jobtest.RequireError(t, err, "unknown authority")

	c.Etcd.Kill() // It forgets all tokens.
	c.Etcd.Start()
	time.Sleep(2 * cluster.TokenLife)
	roles[0].Kill()
	tr.Finish()
	for _, p := range append(roles, standby) {
		if strings.Contains(p.Output(), secret) {
			t.Errorf("a log holds the secret: %s", p.Output())
		}
	}
}

func TestWrongCredentialsGetOneClearLine(t *testing.T) {
	t.Parallel()
	c, id, stranger := cluster.New(t, t.TempDir()), cluster.NewIdentity(t), cluster.NewIdentity(t)
	env, _ := secure(c, id)
	own := cluster.FreeAddress(t)
	tests := []struct{ want, flags []string }{
		{[]string{"etcd at", "access is denied", "--etcd-password"}, []string{"--etcd-password", secret + "?"}},
		{[]string{"etcd at", "access is denied"}, []string{"--etcd-user=", "--etcd-password="}},
		{[]string{"etcd at", "permission denied", "read and write"}, []string{"--etcd-user", "reader"}},
		{[]string{"etcd at", "unknown authority", "--etcd-ca"}, []string{"--etcd-ca", stranger.CA}},
		{[]string{"etcd at", "TLS handshake", "--etcd-cert"}, []string{"--etcd-cert", stranger.Cert, "--etcd-key", stranger.Key}},
		{[]string{"--etcd-key", "does not match"}, []string{"--etcd-key", stranger.Key}},
		{[]string{"NATS at", "access is denied", "--nats-password"}, []string{"--nats-password", secret + "?"}},
		{[]string{"NATS at", "unknown authority", "--nats-ca"}, []string{"--nats-ca", stranger.CA}},
		{[]string{"NATS at", "TLS handshake", "--nats-cert"}, []string{"--nats-cert=", "--nats-key="}},
		{[]string{"URL 1 of --nats"}, []string{"--nats", "nats://writer:" + secret + "/%@" + own}},
		{[]string{"no credentials"}, []string{"--nats-listen", own, "--nats-advertise", "nats://" + secret + "@" + own}},
		{[]string{"give this host's address"}, []string{"--nats-listen", ":" + cluster.Port(own)}},
		{[]string{"--nats-listen", "in use"}, []string{"--nats-listen", strings.TrimPrefix(c.NATSURL, "nats://")}},
		{[]string{"--socket-group", "no-such-group"}, []string{"--socket-group", "no-such-group"}},
	}
	for _, tt := range tests {
		p := c.Daemon("consumer", env, tt.flags...)
		if status, said := p.Wait(), p.Output(); status != 1 || strings.Count(said, "\n") != 1 || strings.Contains(said, secret) {
			t.Errorf("%q: status %d and %q, want 1 and one line without the secret", tt.flags, status, said)
		}
		jobtest.RequireError(t, errors.New(p.Output()), tt.want...)
	}
}

// operatorMode returns the flags of a server that knows one account, and a user's credentials.
func operatorMode(t *testing.T) (flags []string, creds []byte) {
	operator, account, user := need(nkeys.CreateOperator())(t), need(nkeys.CreateAccount())(t), need(nkeys.CreateUser())(t)
	config := jobtest.NewFolder(t).WriteLines("nats.conf",
		"operator: "+need(jwt.NewOperatorClaims(need(operator.PublicKey())(t)).Encode(operator))(t), "resolver: MEMORY",
		fmt.Sprintf("resolver_preload: {%s: %q}", need(account.PublicKey())(t), need(jwt.NewAccountClaims(need(account.PublicKey())(t)).Encode(operator))(t)))
	claims := need(jwt.NewUserClaims(need(user.PublicKey())(t)).Encode(account))(t)
	return []string{"--config", config}, need(jwt.FormatUserConfig(claims, need(user.Seed())(t)))(t)
}

// recordingRelay relays connections to address, and returns its own and the function that gives all that clients have sent.
func recordingRelay(t *testing.T, address string) (front string, sent func() string) {
	log := need(os.Create(filepath.Join(t.TempDir(), "sent")))(t)
	t.Cleanup(func() { log.Close() })
	front = relay(t, address, func(server io.Writer, client io.Reader) { _, _ = io.Copy(server, io.TeeReader(client, log)) })
	return front, func() string { return string(need(os.ReadFile(log.Name()))(t)) }
}

func TestBatchesTakeTheConsumersOwnServerWhichNeverSeesThePoolsLogin(t *testing.T) {
	t.Parallel()
	folder, job := corpus(t)
	dump := cluster.NewDump(t, job, 3, 1)
	operatorFlags, creds := operatorMode(t)
	fromWindows := folder.Write("windows.creds", need(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(creds))(t))
	for name, tt := range map[string]struct {
		server  []string
		setting string
		member  nats.Option
	}{
		"open":                {nil, "", nil},
		"a token":             {[]string{"--auth", secret}, "SPEECHFEED_NATS_TOKEN=" + secret, nats.Token(secret)},
		"a password in a URL": {[]string{"--user", "me", "--pass", secret}, "SPEECHFEED_NATS=nats://me:" + secret + "@ADDRESS", nats.UserInfo("me", secret)},
		"a token in a URL":    {[]string{"--auth", secret}, "SPEECHFEED_NATS=nats://" + secret + "@ADDRESS", nats.Token(secret)},
		"a creds file":        {operatorFlags, "SPEECHFEED_NATS_CREDS=" + fromWindows, nats.UserCredentialBytes(creds)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, own := cluster.New(t, folder.Path), cluster.FreeAddress(t)
			c.RestartNATS(tt.server...)
			setting := strings.Replace(tt.setting, "@ADDRESS", "@"+strings.TrimPrefix(c.NATSURL, "nats://"), 1)
			front, sent := recordingRelay(t, own)
			startRoles(c, []string{setting}, "--nats-listen", own, "--nats-advertise", front)
			viaPool := recordMessages(t, c.NATSURL, "speechfeed.batch.>", tt.member)
			cluster.Train(t, c.Socket, dump).Finish()
			if chunks := len(viaPool()); chunks > 0 || !strings.Contains(sent(), "PUB speechfeed.batch.") {
				t.Errorf("%d chunks took the pool's server, or none the consumer's", chunks)
			}
			if login := regexp.MustCompile(secret + `|"(jwt|sig|nkey|user)":"[^"]`).FindString(sent()); login != "" {
				t.Errorf("the worker showed the consumer's server %s", login)
			}
			if _, err := connect(own, tt.member); !errors.Is(err, nats.ErrAuthorization) {
				t.Errorf("a client without its token got %v from the consumer's server", err)
			}
		})
	}
}

func TestUsersTextAltersNoKeySubjectOrPath(t *testing.T) {
	t.Parallel()
	const odd = "../x.*.> \t\r\nPUB a 0"
	folder := jobtest.NewFolder(t)
	folder.WriteSpeech("a.wav", 16000, 4000)
	folder.WriteLines("data.list", fmt.Sprintf(`{"key": %q, "wav": "a.wav"}`, "../../"+odd))
	job := folder.WriteLines(odd[3:]+".yaml", "data: data.list", "batch: {size: 1}")
	c, cache := cluster.New(t, folder.Path), t.TempDir()
	startRoles(c, []string{"SPEECHFEED_CACHE=" + cache})
	recorded := recordMessages(t, c.NATSURL, ">")

	client := need(socket.Open(t.Context(), c.Socket, socket.Request{Job: job, RunID: odd + "\x00", Owner: odd + "\x1b[2J"}))(t)
	defer client.Close()
	client.Timeout = cluster.Patience
	need(client.Next(t.Context()))(t)
	if shown := awaitStatus(t, c.Socket, "PUB a 0"); strings.ContainsAny(shown, "\x00\x1b\r") {
		t.Errorf("status must show the names as plain text: %q", shown)
	}

	var names []string
	for _, kv := range need(c.Client().Get(t.Context(), "\x00", clientv3.WithFromKey()))(t).Kvs {
		names = append(names, string(kv.Key))
	}
	for _, msg := range recorded() {
		names = append(names, msg.Subject)
	}
	for _, file := range need(filepath.Glob(filepath.Join(cache, "*", "*")))(t) {
		names = append(names, strings.TrimPrefix(file, cache))
	}
	ours := regexp.MustCompile(`^(/speechfeed/v2/|speechfeed\.|_INBOX\.|/catalogs/|/in-use/)\w+([./@-]+\w+)*$`)
	for _, name := range names {
		if !ours.MatchString(name) || strings.Contains(name, "..") {
			t.Errorf("%q is not one of our names", name)
		}
	}
	for _, kind := range []string{"/groups/", "speechfeed.batch.", "/catalogs/"} {
		if !slices.ContainsFunc(names, func(name string) bool { return strings.Contains(name, kind) }) {
			t.Errorf("no name with %s was seen", kind)
		}
	}
}

func TestAllowHoldsForACachedCatalog(t *testing.T) {
	t.Parallel()
	lists, audio := jobtest.NewFolder(t), jobtest.NewFolder(t)
	audio.WriteSpeech("a.wav", 16000, 4000)
	line := fmt.Sprintf(`{"key": "a", "wav": %q}`, filepath.Join(audio.Path, "a.wav"))
	lists.WriteLines("data.list", line)
	job := lists.WriteLines("job.yaml", "data: data.list", "batch: {size: 1}")
	both := lists.Path + "," + audio.Path
	c := cluster.New(t, both)
	c.Worker()
	c.Consumer()
	pull := func(allow string) error {
		coordinator := c.Daemon("coordinator", nil, "--allow", allow)
		defer coordinator.Wait()
		defer coordinator.Signal(syscall.SIGTERM)
		client := need(socket.Open(t.Context(), c.Socket, socket.Request{Job: job}))(t)
		defer client.Close()
		client.Timeout = cluster.Patience
		_, err := client.Next(t.Context())
		return err
	}
	for _, half := range []string{lists.Path, audio.Path} {
		if err := pull(both); err != nil {
			t.Fatal(err)
		}
		jobtest.RequireError(t, pull(half), "--allow")
	}
}

func TestTheSocketIsPrivateToItsGroup(t *testing.T) {
	t.Parallel()
	c := cluster.New(t, "")
	path := filepath.Join(filepath.Dir(c.Socket), "new", "socket")
	group := slices.Max(append(need(os.Getgroups())(t), os.Getgid()))
	if os.Getuid() == 0 {
		group = 4242
	}
	c.Daemon("consumer", nil, "--socket", path, "--socket-group", strconv.Itoa(group)).Await("listening")
	for path, mode := range map[string]os.FileMode{path: 0o660, filepath.Dir(path): 0o750} {
		info := need(os.Stat(path))(t)
		if got := int(info.Sys().(*syscall.Stat_t).Gid); got != group || info.Mode().Perm() != mode {
			t.Errorf("%s has the group %d and the mode %v, want %d and %v", path, got, info.Mode().Perm(), group, mode)
		}
	}
}

func TestAWorkerNamesTheServerThatItCannotReach(t *testing.T) {
	t.Parallel()
	folder, job := corpus(t)
	c, nowhere := cluster.New(t, folder.Path), cluster.FreeAddress(t)
	worker := startRoles(c, nil, "--nats-listen", cluster.FreeAddress(t), "--nats-advertise", nowhere)[1]
	startTrainer(t, c.Socket, job, 0)
	worker.Await("url=nats://" + nowhere)
	awaitVerdicts(t, c.Socket, "", status.Network, status.Network)
}
