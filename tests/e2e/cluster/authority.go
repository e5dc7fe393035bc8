package cluster

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Identity names the PEM files of a new authority, and of a certificate from it
// that serves on 127.0.0.1 and identifies a client.
type Identity struct{ CA, Cert, Key string }

// NewIdentity makes one that no other trusts.
func NewIdentity(t testing.TB) Identity {
	dir := t.TempDir()
	write := func(name, kind string, content []byte, err error) string {
		must(t, err)
		path := filepath.Join(dir, name)
		must(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content}), 0o600))
		return path
	}
	caKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	tomorrow := time.Now().Add(24 * time.Hour)
	ca := &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, NotAfter: tomorrow,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	leaf := &x509.Certificate{
		Subject: pkix.Name{Organization: []string{"speechfeed"}}, NotAfter: tomorrow, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	var id Identity
	content, err := x509.CreateCertificate(rand.Reader, ca, ca, caKey.Public(), caKey)
	id.CA = write("ca.pem", "CERTIFICATE", content, err)
	content, err = x509.CreateCertificate(rand.Reader, leaf, ca, key.Public(), caKey)
	id.Cert = write("cert.pem", "CERTIFICATE", content, err)
	content, err = x509.MarshalPKCS8PrivateKey(key)
	id.Key = write("key.pem", "PRIVATE KEY", content, err)
	return id
}
