package testdb

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

const secureHostRules = `
host all postgres 127.0.0.1/32 trust
hostssl all all 127.0.0.1/32 scram-sha-256
`

// Secure is Private for a server with TLS. Its certificate names 127.0.0.1 and is its own authority.
// PostgreSQL then refuses all users but the superuser without TLS; MySQL does those made with REQUIRE SSL.
func (f Flavor) Secure(t testing.TB, settings ...string) (_ *Server, certificatePath string) {
	t.Helper()
	files := new(Server)
	check(t, files.makeDirectory())
	t.Cleanup(func() { _ = os.RemoveAll(files.dir) })
	write := func(name string, content []byte) string {
		path := filepath.Join(files.dir, name)
		check(t, os.WriteFile(path, content, 0o600))
		if files.owner != nil {
			check(t, os.Chown(path, int(files.owner.Uid), int(files.owner.Gid)))
		}
		return path
	}
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	check(t, err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "test server"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(t, err)
	certificatePath = write("certificate.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))
	keyPath := write("key.pem", pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
	if f.IsPostgres() {
		settings = append(settings, "ssl=on", "ssl_cert_file="+certificatePath, "ssl_key_file="+keyPath, "hba_file="+write("hba.conf", []byte(secureHostRules)))
	} else {
		settings = append(settings, "ssl-cert="+certificatePath, "ssl-key="+keyPath)
	}
	return f.Private(t, settings...), certificatePath
}
