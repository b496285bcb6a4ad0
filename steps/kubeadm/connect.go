// Package kubeadm upgrades clusters that kubeadm manages on apt hosts. plan.go lists a whole run.
package kubeadm

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"sync"

	"k8s.io/client-go/tools/clientcmd"
	certutil "k8s.io/client-go/util/cert"

	"github.com/upgraded/upgraded/internal/etcd"
	"github.com/upgraded/upgraded/internal/inventory"
	"github.com/upgraded/upgraded/internal/remote"
	"github.com/upgraded/upgraded/steps"
)

// cluster is a kubeadm cluster whose hosts can be reached.
type cluster struct {
	world    World
	request  steps.Request
	identity steps.Identity
	// token is this connection's claim on the lock. A newer one fences it, even from the same state file.
	token string

	kubeconfig      []byte
	etcdCredentials etcd.Credentials
	// edits is what Discover's proof of the rendering found, for Preflight to report.
	edits []manifestEdit

	mu      sync.Mutex
	clients *clients
	checks  Checks
	owner   steps.Owner
	claimed map[string]bool
}

var _ steps.Cluster = (*cluster)(nil)

// Connect is the steps.Connect of real kubeadm clusters.
func Connect(ctx context.Context, request steps.Request) (steps.Cluster, error) {
	world, err := realWorld(request)
	if err != nil {
		return nil, &steps.InputError{Err: err}
	}
	return Open(ctx, request, world)
}

// Open connects to the cluster in world. It takes over the duty to close the world.
func Open(ctx context.Context, request steps.Request, world World) (steps.Cluster, error) {
	c := &cluster{world: world, request: request, token: rand.Text(), claimed: map[string]bool{}}
	if err := c.identify(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func badInput(format string, args ...any) error {
	return &steps.InputError{Err: fmt.Errorf(format, args...)}
}

// hosts returns the inventory's hosts that have any of the roles.
func (c *cluster) hosts(roles ...inventory.Role) []remote.Host {
	var hosts []remote.Host
	for _, host := range c.world.Inventory.Hosts {
		for _, role := range roles {
			if host.Has(role) {
				hosts = append(hosts, c.world.Host(host.Name))
				break
			}
		}
	}
	return hosts
}

func (c *cluster) nodeHosts() []remote.Host { return c.hosts(inventory.ControlPlane, inventory.Worker) }

type reply struct {
	host remote.Host
	said answers
	err  error
}

// askPlanes asks every control-plane host at once. The caller may stop reading as soon as it has heard enough.
func (c *cluster) askPlanes(ctx context.Context, script remote.Script, args ...string) (replies <-chan reply, asked int) {
	planes := c.hosts(inventory.ControlPlane)
	out := make(chan reply, len(planes))
	for _, host := range planes {
		go func() {
			said, err := ask(ctx, host, script, nil, args...)
			out <- reply{host, said, err}
		}()
	}
	return out, len(planes)
}

// identify takes the first control-plane host that answers: on a resume another may be down.
func (c *cluster) identify(ctx context.Context) error {
	replies, asked := c.askPlanes(ctx, identifyScript)
	if asked == 0 {
		return badInput("%s names no control-plane host; put them in a group such as [masters] or [kube_control_plane]", c.request.Inventory)
	}
	problems := map[string]error{}
	for range asked {
		r := <-replies
		switch {
		case r.err != nil:
			problems[r.host.Name()] = r.err
		case r.said["foreign"] != "":
			return badInput("%s runs %s, and upgraded handles only clusters made with kubeadm; use that distribution's own upgrade", r.host.Name(), r.said["foreign"])
		case r.said["ca"] == "" || r.said["kubeconfig"] == "" && c.request.Kubeconfig == "":
			problems[r.host.Name()] = errors.New("it lacks /etc/kubernetes/admin.conf or pki/ca.crt, so it is no kubeadm control-plane host; correct its group in the inventory")
		default:
			return c.adopt(r.host.Name(), r.said)
		}
	}
	// The operator should hear of every host at once, the workers too.
	return &steps.InputError{Err: remote.Each(ctx, c.nodeHosts(), func(ctx context.Context, host remote.Host) error {
		if err, known := problems[host.Name()]; known {
			return err
		}
		_, err := ask(ctx, host, lockScript, nil, "read")
		return err
	})}
}

func (c *cluster) adopt(host string, said answers) (err error) {
	if c.identity.ClusterID, err = clusterID([]byte(said["ca"])); err != nil {
		return badInput("%s: read /etc/kubernetes/pki/ca.crt: %w", host, err)
	}
	c.etcdCredentials = etcd.Credentials{CA: []byte(said["etcd-ca"]), Cert: []byte(said["etcd-cert"]), Key: []byte(said["etcd-key"])}
	c.kubeconfig = []byte(said["kubeconfig"])
	c.identity.ClusterName = "kubernetes"
	if admin, err := clientcmd.Load(c.kubeconfig); err == nil && admin.Contexts[admin.CurrentContext] != nil {
		c.identity.ClusterName = admin.Contexts[admin.CurrentContext].Cluster
	}
	if c.request.Kubeconfig == "" {
		return nil
	}
	if c.kubeconfig, err = readKubeconfig(c.request.Kubeconfig); err != nil {
		return badInput("read --kubeconfig %s: %w; correct it, or leave it out to use the control plane's admin.conf", c.request.Kubeconfig, err)
	}
	return nil
}

// readKubeconfig resolves the file's relative paths, which would mean nothing once it is held in memory.
func readKubeconfig(path string) ([]byte, error) {
	if _, err := os.Stat(path); err != nil {
		return nil, err
	}
	config, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: path}).Load()
	if err != nil {
		return nil, err
	}
	return clientcmd.Write(*config)
}

// clusterID hashes the authority's key, which outlives a renewal of its certificate.
func clusterID(ca []byte) (string, error) {
	certificates, err := certutil.ParseCertsPEM(ca)
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(certificates[0].RawSubjectPublicKeyInfo)
	return hex.EncodeToString(sum[:8]), nil
}

func (c *cluster) Identity() steps.Identity { return c.identity }

func (c *cluster) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.checks != nil {
		c.checks.Close()
	}
	if c.clients != nil {
		c.clients.close()
	}
	return c.world.Close()
}
