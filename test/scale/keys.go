//go:build linux

package main

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"

	"golang.org/x/crypto/ssh"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// authority signs everything in a simulated cluster. All its certificates share one key.
type authority struct {
	key         crypto.Signer
	certificate *x509.Certificate
	// The PEM forms of its certificate and of the key that it issues certificates for.
	pem, leafKeyPEM string
	leafKey         crypto.Signer
}

func newAuthority() *authority {
	a := &authority{key: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), leafKey: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}
	a.certificate = must(cert.NewSelfSignedCACert(cert.Config{CommonName: "kubernetes"}, a.key))
	a.pem, a.leafKeyPEM = string(must(cert.EncodeCertificates(a.certificate))), string(must(keyutil.MarshalPrivateKeyToPEM(a.leafKey)))
	return a
}

// issue returns a certificate, in PEM, for a client or for a server on loopback.
func (a *authority) issue(name string, groups ...string) string {
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: name, Organization: groups},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
	}
	der := must(x509.CreateCertificate(rand.Reader, template, a.certificate, a.leafKey.Public(), a.key))
	return string(pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: der}))
}

// newSSHKey returns a key, and the text of its file.
func newSSHKey() (ssh.Signer, string) {
	_, key, _ := ed25519.GenerateKey(nil) // the default source does not fail
	return must(ssh.NewSignerFromKey(key)), string(pem.EncodeToMemory(must(ssh.MarshalPrivateKey(key, ""))))
}
