package hosts

import (
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/upgraded/upgraded/plugins"
	"github.com/upgraded/upgraded/plugins/facts"
	"github.com/upgraded/upgraded/plugins/plugintest"
)

func TestImages(t *testing.T) {
	const proxy = "registry.example/kube-proxy:v1.34.3"
	// lacking makes the mirror and the registry answer so about one image, and hold all others.
	lacking := func(image, mirror, registry string, more ...func(*facts.Host)) func(*world, *facts.Host, *facts.Host) {
		return func(w *world, _, _ *facts.Host) {
			for _, h := range w.hosts {
				h.Runtime.Registries = []facts.Registry{{Name: "registry.example", Endpoints: []string{"http://mirror.example/v2"}}}
				for _, change := range more {
					change(h)
				}
			}
			w.answer["ask-registries"] = registries(func(url string) string {
				switch {
				case !strings.Contains(url, image):
					return "200 0"
				case strings.Contains(url, "mirror"):
					return mirror
				}
				return registry
			})
		}
	}
	try(t, "images",
		when("neither has it", lacking("kube-proxy", "404 0", "404 0"), "block "+proxy+": cp1, cp2, cp3, w1, w2"),
		when("the mirror lacks it behind an air gap", lacking("kube-proxy", "404 0", "000 6"), "block "+proxy+": http://mirror.example/v2/kube-proxy"),
		when("the registry makes up for the mirror", lacking("kube-proxy", "404 0", "200 0")),
		when("the registry wants a token", lacking("kube-proxy", "404 0", "401 0")),
		when("it wants one for an image that workers do not stage", lacking("pause", "404 0", "401 0"), "info cp1: only kube-proxy on workers"),
		when("the registry is slow", lacking("kube-proxy", "404 0", "000 28")),
		when("nothing can be reached", lacking("kube-proxy", "000 7", "000 6"), "warn cp1: reaches no registry"),
		when("the runtime logs in", lacking("kube-proxy", "404 0", "404 0", func(h *facts.Host) { h.Runtime.LogsIn = true }), "warn "+proxy),
		when("it was loaded by hand", lacking("kube-proxy", "404 0", "404 0", func(h *facts.Host) { h.Runtime.Images = append(h.Runtime.Images, proxy) })),
		when("the runtime's mirrors are not known", lacking("kube-proxy", "404 0", "404 0", func(h *facts.Host) { h.Runtime.PauseImage = "" })),
		when("only the control plane needs it, and has it", lacking("kube-apiserver", "404 0", "404 0", func(h *facts.Host) {
			if h.Etcd != nil {
				h.Runtime.Images = append(h.Runtime.Images, "registry.example/kube-apiserver:v1.34.3")
			}
		})),
		when("the runtime's own pause image is nowhere", lacking("manifests/9", "404 0", "404 0", func(h *facts.Host) { h.Runtime.PauseImage = "registry.example/pause:9" }),
			"block registry.example/pause:9"),
	)
}

func TestImagesScriptsAskOnlyForHeaders(t *testing.T) {
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip("needs curl")
	}
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodHead || !strings.Contains(r.Header.Get("Accept"), "image.index") {
			t.Errorf("got %s with Accept %q; want HEAD for a manifest", r.Method, r.Header.Get("Accept"))
		}
		if r.URL.Path != "/v2/k8s/pause/manifests/3" {
			http.NotFound(w, r)
		}
	}))
	defer registry.Close()
	dir := programs(t, map[string]string{
		"systemctl": "#!/bin/sh\necho 0",
		"kubeadm": `#!/bin/sh
grep -q '"kubernetesVersion":"v1.34.3","imageRepository":"registry.example/k8s","dns":{"disabled":true}}' "$5" || exit 1
echo registry.example/k8s/pause:3 registry.example/k8s/kube-proxy:v1`,
	})
	w := healthy()
	w.kubeadm += "imageRepository: registry.example/k8s\ndns: {disabled: true}\nfeatureGates: {Gone: true}"
	w.Target.Dir = dir
	w.answer = map[string]func(plugins.Command) string{"list-images": inShell(t, dir), "ask-registries": inShell(t, dir)}
	for _, h := range w.hosts {
		h.Runtime.Registries = []facts.Registry{{Name: "*", Endpoints: []string{registry.URL + "/v2"}, Exclusive: true}}
	}
	plugintest.Want(t, w.run(t, "images"), "block registry.example/k8s/kube-proxy:v1")
}

func TestManifestURLs(t *testing.T) {
	configured := []facts.Registry{{Name: "a.example:5000", Endpoints: []string{"http://m/v2"}, Exclusive: true}, {Name: "*", Endpoints: []string{"http://all/v2"}}}
	for image, want := range map[string][]string{
		"a.example:5000/x/etcd:3": {"http://m/v2/x/etcd/manifests/3?ns=a.example%3A5000"},
		"b.example/pause":         {"http://all/v2/pause/manifests/latest?ns=b.example", "https://b.example/v2/pause/manifests/latest"},
		"own/pause:3":             {"http://all/v2/own/pause/manifests/3?ns=docker.io", "https://registry-1.docker.io/v2/own/pause/manifests/3"},
	} {
		if got := manifestURLs(image, configured); !slices.Equal(got, want) {
			t.Errorf("manifestURLs(%s) = %q; want %q", image, got, want)
		}
	}
}
