//go:build lab

package cluster

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
)

// hookServer is a real webhook behind Service shop/web, whose ClusterIP is a loopback address.
type hookServer struct {
	*httptest.Server
	config admissionv1.WebhookClientConfig
	// byAPIServer counts the reviews that did not come from curl.
	byAPIServer atomic.Int32
}

type conduct int

const (
	allows conduct = iota
	denies
	hangs
)

func (c realCluster) serveWebhook(t *testing.T, does conduct) *hookServer {
	const clusterIP = "127.96.0.77"
	listener, err := net.Listen("tcp", clusterIP+":0")
	must(t, err)
	certificate, key, err := cert.GenerateSelfSignedCertKey("web.shop.svc", []net.IP{net.ParseIP(clusterIP)}, nil)
	must(t, err)
	pair, err := tls.X509KeyPair(certificate, key)
	must(t, err)
	port := int32(listener.Addr().(*net.TCPAddr).Port)
	s := &hookServer{config: admissionv1.WebhookClientConfig{CABundle: certificate, Service: &admissionv1.ServiceReference{Namespace: "shop", Name: "web", Port: &port}}}
	s.Server = &httptest.Server{Listener: listener, TLS: &tls.Config{Certificates: []tls.Certificate{pair}}, Config: &http.Server{
		ErrorLog: log.New(io.Discard, "", 0),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var review struct {
				metav1.TypeMeta
				Request struct {
					UID    string
					DryRun bool
				}
			}
			body, _ := io.ReadAll(r.Body)
			if err := json.Unmarshal(body, &review); err != nil || review.Kind == "AdmissionReview" && !review.Request.DryRun {
				t.Errorf("the webhook got no dry run: %s", body)
			}
			if review.Request.UID != "upgraded-probe" {
				s.byAPIServer.Add(1)
			}
			if does == hangs {
				<-r.Context().Done()
			}
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"apiVersion":%q,"kind":%q,"response":{"uid":%q,"allowed":%t}}`, review.APIVersion, review.Kind, review.Request.UID, does == allows)
		}),
	}}
	s.StartTLS()
	t.Cleanup(s.Close)
	c.create(t, &corev1.Service{ObjectMeta: metaOf("shop/web"), Spec: corev1.ServiceSpec{ClusterIP: clusterIP, Ports: []corev1.ServicePort{{Port: port}}}})
	return s
}

func (c realCluster) admissionWebhooks(t *testing.T) {
	register := func(t *testing.T, s *hookServer, changes ...hookChange) {
		c.create(t, newWebhook(append([]hookChange{func(w *admissionv1.ValidatingWebhook) {
			w.ClientConfig = s.config
			w.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: "shop"}}
		}}, changes...)...))
	}
	onUpdates := func(w *admissionv1.ValidatingWebhook) {
		w.Rules[0].Operations, w.Rules[0].Resources = []admissionv1.OperationType{admissionv1.Update}, []string{"services"}
	}
	for name, test := range map[string]struct {
		does    conduct
		changes []hookChange
	}{"allows": {allows, nil}, "denies pods": {denies, []hookChange{onPods}}, "sees only updates": {allows, []hookChange{onUpdates}}} {
		t.Run(name, func(t *testing.T) {
			s := c.serveWebhook(t, test.does)
			register(t, s, test.changes...)
			eventually(t, "a dry run reaches the webhook", func() bool { c.wantSoon(t, "webhooks"); return s.byAPIServer.Load() > 0 })
			s.Close()
			c.wantSoon(t, "webhooks", "block "+guard+": connection refused")
		})
	}
	t.Run("by URL, hidden by Ignore", func(t *testing.T) {
		s := c.serveWebhook(t, allows)
		register(t, s, ignoring, func(w *admissionv1.ValidatingWebhook) { w.ClientConfig.Service, w.ClientConfig.URL = nil, &s.URL })
		c.wantSoon(t, "webhooks")
		s.Close()
		c.wantSoon(t, "webhooks", "warn "+guard+": Connection refused")
	})
	t.Run("another authority, hidden by Ignore", func(t *testing.T) {
		other, _, err := cert.GenerateSelfSignedCertKey("web.shop.svc", nil, nil)
		must(t, err)
		register(t, c.serveWebhook(t, allows), ignoring, func(w *admissionv1.ValidatingWebhook) { w.ClientConfig.CABundle = other })
		c.wantSoon(t, "webhooks", "warn "+guard+": certificate")
	})
	t.Run("hangs", func(t *testing.T) {
		register(t, c.serveWebhook(t, hangs), func(w *admissionv1.ValidatingWebhook) { w.TimeoutSeconds = new(int32(1)) })
		c.wantSoon(t, "webhooks", "block "+guard+": failed calling")
	})
}

func (c realCluster) conversionWebhooks(t *testing.T) {
	s := c.serveWebhook(t, allows)
	c.create(t, fromYAML(fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com}, spec: {
  group: example.com, scope: Namespaced, names: {plural: widgets, kind: Widget},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}, {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}],
  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {caBundle: %s, service: {namespace: shop, name: web, port: %d}}}}}}`,
		base64.StdEncoding.EncodeToString(s.config.CABundle), *s.config.Service.Port)))
	c.wantSoon(t, "webhooks")
	s.Close()
	c.wantSoon(t, "webhooks", "block widgets.example.com: refused")
}
