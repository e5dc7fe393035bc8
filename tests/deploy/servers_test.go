package deploy

import (
	"bufio"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"strings"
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

// shakeHands uses TLS 1.2, whose handshake ends only once the server has judged the client's certificate.
func shakeHands(address string, certificates ...tls.Certificate) error {
	conn, err := tls.DialWithDialer(&net.Dialer{Timeout: cluster.Patience}, "tcp", address,
		&tls.Config{InsecureSkipVerify: true, Certificates: certificates, MaxVersion: tls.VersionTLS12})
	if err == nil {
		conn.Close()
	}
	return err
}

// requireCertificateForEtcd asks the peers' port only for a handshake, since it may serve no address that the certificate does not name.
func requireCertificateForEtcd(t *testing.T, host string, pair tls.Certificate) {
	must(t, tryEtcd(host+":2379", pair))
	for _, address := range []string{host + ":2379", host + ":2380"} {
		if err := shakeHands(address, pair); err != nil {
			t.Errorf("etcd at %s, with the certificate: %v", address, err)
		}
		// A remote error is the server's own alert, which a timeout or a closed port is not.
		var refusal *net.OpError
		if err := shakeHands(address); !errors.As(err, &refusal) || refusal.Op != "remote error" {
			t.Errorf("etcd at %s, without a certificate: %v, want it to refuse the handshake", address, err)
		}
		if tryEtcd(address) == nil {
			t.Errorf("etcd at %s answers a client without a certificate", address)
		}
	}
}
