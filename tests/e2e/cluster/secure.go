package cluster

import (
	"context"
	"os"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

// TokenLife is how long a secured etcd's tokens last unused.
const TokenLife = 2 * time.Second

// SecureEtcd restarts etcd so that it demands TLS, a certificate and a password.
// The users "writer" and "reader" may do that under /speechfeed/. It returns root's client.
func (c *Cluster) SecureEtcd(id Identity, password string) *clientv3.Client {
	c.Etcd.Kill()
	plain := c.EtcdURL
	c.EtcdURL = strings.Replace(plain, "http:", "https:", 1)
	for i, arg := range c.Etcd.args {
		switch arg {
		case plain:
			c.Etcd.args[i] = c.EtcdURL
		case "--data-dir":
			must(c.t, os.RemoveAll(c.Etcd.args[i+1]))
		}
	}
	c.Etcd.args = append(c.Etcd.args, "--cert-file", id.Cert, "--key-file", id.Key, "--trusted-ca-file", id.CA, "--client-cert-auth",
		"--bcrypt-cost", "4", "--auth-token-ttl", strings.TrimSuffix(TokenLife.String(), "s"))
	c.Etcd.Start()

	config, err := transport.TLSInfo{CertFile: id.Cert, KeyFile: id.Key, TrustedCAFile: id.CA}.ClientConfig()
	must(c.t, err)
	logIn := func() *clientv3.Client {
		root, err := clientv3.New(clientv3.Config{
			Endpoints: []string{c.EtcdURL}, TLS: config, Username: "root", Password: password, DialTimeout: Patience, Logger: zap.NewNop(),
		})
		must(c.t, err)
		c.t.Cleanup(func() { root.Close() })
		return root
	}
	root := logIn()
	ctx, cancel := context.WithTimeout(c.t.Context(), Patience)
	defer cancel()
	done := func(_ any, err error) { must(c.t, err) }
	for user, permission := range map[string]clientv3.PermissionType{
		"root": clientv3.PermissionType(clientv3.PermReadWrite), "writer": clientv3.PermissionType(clientv3.PermReadWrite),
		"reader": clientv3.PermissionType(clientv3.PermRead),
	} {
		done(root.UserAdd(ctx, user, password))
		done(root.RoleAdd(ctx, user))
		done(root.RoleGrantPermission(ctx, user, "/speechfeed/", clientv3.GetPrefixRangeEnd("/speechfeed/"), permission))
		done(root.UserGrantRole(ctx, user, user))
	}
	done(root.AuthEnable(ctx))
	return logIn()
}

// RestartEtcd stops etcd, calls meanwhile with its data folder, and starts it with more of its own flags.
func (c *Cluster) RestartEtcd(meanwhile func(dir string), flags ...string) {
	c.Etcd.Kill()
	meanwhile(c.Etcd.args[slices.Index(c.Etcd.args, "--data-dir")+1])
	c.Etcd.args = append(c.Etcd.args, flags...)
	c.Etcd.Start()
}

// RestartNATS restarts NATS with more of its own flags, and waits until it listens.
func (c *Cluster) RestartNATS(flags ...string) {
	c.NATS.Kill()
	c.NATS.args = append(c.NATS.args, flags...)
	c.NATS.Start()
	c.NATS.Await("Server is ready")
}
