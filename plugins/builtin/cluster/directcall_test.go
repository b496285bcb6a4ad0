package cluster

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/upgraded/upgraded/plugins"
)

// nameless is what cert-manager's selfSigned issuer makes of a Certificate that has only dnsNames.
func nameless(t *testing.T, host string, life time.Duration) tls.Certificate {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{DNSNames: []string{host}, NotBefore: time.Now().Add(-48 * time.Hour), NotAfter: time.Now().Add(life), BasicConstraintsValid: true}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}
}

func TestACertificateWithNoIssuerName(t *testing.T) {
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip("needs curl")
	}
	const host = "web.shop.svc"
	good, expired, misnamed := nameless(t, host, time.Hour), nameless(t, host, -time.Hour), nameless(t, "other.shop.svc", time.Hour)
	for name, test := range map[string]struct {
		served, trusted tls.Certificate
		status          int
		wants           []string
	}{
		"healthy":           {good, good, http.StatusOK, nil},
		"a wrong path":      {good, good, http.StatusNotFound, []string{"block " + guard + ": HTTP 404"}},
		"another authority": {good, nameless(t, host, time.Hour), http.StatusOK, []string{"block " + guard + ": certificate"}},
		"expired":           {expired, expired, http.StatusOK, []string{"block " + guard + ": expired"}},
		"another host":      {misnamed, misnamed, http.StatusOK, []string{"block " + guard + ": subject name"}},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(test.status) }))
			server.TLS, server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{test.served}}, log.New(io.Discard, "", 0)
			server.StartTLS()
			defer server.Close()
			c := newCluster(newWebhook(func(w *admissionv1.ValidatingWebhook) {
				bundle := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: test.trusted.Certificate[0]})
				w.ClientConfig, w.TimeoutSeconds = admissionv1.WebhookClientConfig{URL: new("https://" + host), CABundle: bundle}, new(int32(30))
			}))
			c.Exec = func(_ string, command plugins.Command) ([]byte, error) {
				args := append([]string{"-c", command.Script, "sh"}, command.Args[:3]...)
				script := exec.CommandContext(t.Context(), "sh", append(args, server.Listener.Addr().String())...)
				script.Stdin = bytes.NewReader(command.Stdin)
				return script.Output()
			}
			wantPreflight(t, c, "webhooks", test.wants...)
		})
	}
}
