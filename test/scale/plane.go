//go:build linux

package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/upgraded/upgraded/test/lab"
)

// plane is a real etcd, API server, controller manager and scheduler on loopback, at the target version.
type plane struct {
	*authority
	client kubernetes.Interface
	// api and etcd are host:port.
	api, etcd string
	// admin is a certificate, and kubeconfig the text of a file with it.
	admin, kubeconfig string
	processes         []*exec.Cmd
}

// start returns once the API server is ready. Call stop whether or not it fails.
func (p *plane) start(ctx context.Context, dir string) error {
	programs, err := lab.Programs(ctx, to, os.Stderr)
	if err != nil {
		return err
	}
	p.authority, p.api, p.etcd = newAuthority(), freeAddress(), freeAddress()
	p.admin = p.issue("admin", "system:masters")
	p.kubeconfig = string(must(clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"scale": {Server: "https://" + p.api, CertificateAuthorityData: []byte(p.pem)}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"admin": {ClientCertificateData: []byte(p.admin), ClientKeyData: []byte(p.leafKeyPEM)}},
		Contexts:       map[string]*clientcmdapi.Context{"scale": {Cluster: "scale", AuthInfo: "admin"}},
		CurrentContext: "scale",
	})))
	config := must(clientcmd.RESTConfigFromKubeConfig([]byte(p.kubeconfig)))
	config.QPS, config.ContentType, config.WarningHandler = -1, runtime.ContentTypeProtobuf, rest.NoWarnings{}
	p.client = kubernetes.NewForConfigOrDie(config)

	ca, certificate, key := write(dir, "ca.crt", p.pem), write(dir, "admin.crt", p.admin), write(dir, "admin.key", p.leafKeyPEM)
	run := func(programs, name string, args ...string) {
		c := command(ctx, dir, filepath.Join(programs, name), args...)
		// Memory is spent to leave the cores to the daemon.
		c.Env = append(c.Env, "GOGC=300")
		if err == nil {
			if err = start(c, dir); err == nil {
				p.processes = append(p.processes, c)
			}
		}
	}
	clients, peers := "https://"+p.etcd, "http://"+freeAddress()
	run(programs.Etcd, "etcd", "--name="+planeNode, "--data-dir="+filepath.Join(dir, "etcd"), "--unsafe-no-fsync",
		"--cert-file="+certificate, "--key-file="+key, "--trusted-ca-file="+ca, "--client-cert-auth",
		"--listen-client-urls="+clients, "--advertise-client-urls="+clients,
		"--listen-peer-urls="+peers, "--initial-advertise-peer-urls="+peers, "--initial-cluster="+planeNode+"="+peers)
	_, port, _ := net.SplitHostPort(p.api)
	run(programs.Kubernetes, "kube-apiserver", "--bind-address=127.0.0.1", "--secure-port="+port, "--advertise-address=127.0.0.1",
		"--etcd-servers="+clients, "--etcd-cafile="+ca, "--etcd-certfile="+certificate, "--etcd-keyfile="+key,
		"--tls-cert-file="+certificate, "--tls-private-key-file="+key, "--client-ca-file="+ca, "--authorization-mode=RBAC",
		"--service-account-issuer=scale", "--service-account-key-file="+key, "--service-account-signing-key-file="+key,
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=127.96.0.0/16")
	if err != nil {
		return err
	}
	err = wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, 3*time.Minute, true, func(ctx context.Context) (bool, error) {
		return p.client.CoreV1().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error() == nil, nil
	})
	if err != nil {
		return fmt.Errorf("wait for the API server: %w", err)
	}
	common := []string{"--kubeconfig=" + write(dir, "kubeconfig", p.kubeconfig), "--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=1000"}
	run(programs.Kubernetes, "kube-scheduler", common...)
	// The simulated kubelets send no heartbeats.
	run(programs.Kubernetes, "kube-controller-manager", append(common, "--node-monitor-grace-period=24h")...)
	return err
}

func (p *plane) stop() {
	for _, process := range p.processes {
		_ = process.Process.Kill()
		_ = process.Wait()
	}
}

func listen() net.Listener {
	return must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
}

func freeAddress() string {
	listener := listen()
	defer listener.Close()
	return listener.Addr().String()
}
