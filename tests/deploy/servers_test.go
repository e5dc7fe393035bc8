package deploy

import (
	"bufio"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/speechfeed/speechfeed/tests/e2e/cluster"
)

func tryNATS(address string, certificates ...tls.Certificate) error {
	conn, err := nats.Connect(address, nats.Secure(&tls.Config{InsecureSkipVerify: true, Certificates: certificates}), nats.Timeout(cluster.Patience))
	if err == nil {
		conn.Close()
	}
	return err
}

func requireCertificateForNATS(t *testing.T, address string) {
	conn, err := net.Dial("tcp", address)
	must(t, err)
	defer conn.Close()
	greeting, err := bufio.NewReader(conn).ReadString('\n')
	must(t, err)
	if !strings.Contains(greeting, `"tls_required":true`) || !strings.Contains(greeting, `"tls_verify":true`) || tryNATS(address) == nil {
		t.Errorf("NATS lets a client in without a certificate: %s", greeting)
	}
}

func tryEtcd(address string, certificates ...tls.Certificate) error {
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true, Certificates: certificates}, DisableKeepAlives: true}
	reply, err := (&http.Client{Transport: transport, Timeout: cluster.Patience}).Get("https://" + address + "/version")
	if err == nil {
		reply.Body.Close()
	}
	return err
}

func requireCertificateForEtcd(t *testing.T, host string, pair tls.Certificate) {
	must(t, tryEtcd(host+":2379", pair))
	for _, port := range []string{":2379", ":2380"} {
		if err := tryEtcd(host + port); err == nil || errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("etcd at %s, without a certificate: %v, want a failed handshake", port, err)
		}
	}
}
