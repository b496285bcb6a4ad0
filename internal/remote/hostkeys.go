package remote

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
	xknownhosts "golang.org/x/crypto/ssh/knownhosts"
)

// knownHostsCache parses each set of files once, and again when one of them changes.
type knownHostsCache struct {
	mutex  sync.Mutex
	parsed map[string]*knownhosts.HostKeyDB
}

func (c *knownHostsCache) load(files []string) (*knownhosts.HostKeyDB, error) {
	var present []string
	var stamp strings.Builder
	for _, file := range files {
		if info, err := os.Stat(file); err == nil {
			present = append(present, file)
			fmt.Fprintln(&stamp, file, info.Size(), info.ModTime())
		}
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if db, ok := c.parsed[stamp.String()]; ok {
		return db, nil
	}
	db, err := knownhosts.NewDB(present...)
	if err != nil {
		return nil, refused("cannot read the known host keys: %v", err)
	}
	if c.parsed == nil {
		c.parsed = map[string]*knownhosts.HostKeyDB{}
	}
	c.parsed[stamp.String()] = db
	return db, nil
}

var (
	plainAlgorithms = []string{
		ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521,
		ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256,
	}
	certificateAlgorithms = []string{
		ssh.CertAlgoED25519v01, ssh.CertAlgoECDSA256v01, ssh.CertAlgoECDSA384v01, ssh.CertAlgoECDSA521v01,
		ssh.CertAlgoRSASHA512v01, ssh.CertAlgoRSASHA256v01,
	}
)

// verifyHostKey makes config accept only the keys on record for the route.
func (r *route) verifyHostKey(config *ssh.ClientConfig, db *knownhosts.HostKeyDB) {
	name := net.JoinHostPort(strings.ToLower(r.hostname), r.port)
	if r.hostKeyAlias != "" {
		name = net.JoinHostPort(r.hostKeyAlias, "22")
	}
	known := db.HostKeys(name)
	// Like OpenSSH, accept on any port a key that is recorded without one.
	portless := net.JoinHostPort(strings.ToLower(r.hostname), "22")
	tryPortless := len(known) == 0 && r.hostKeyAlias == "" && r.port != "22"
	if tryPortless {
		known = db.HostKeys(portless)
	}

	// Ask first for the types on record: a host's other keys would look like a changed one.
	for _, key := range known {
		switch {
		case key.Cert:
			config.HostKeyAlgorithms = slices.Concat(certificateAlgorithms, config.HostKeyAlgorithms)
		case key.Type() == ssh.KeyAlgoRSA:
			config.HostKeyAlgorithms = append(config.HostKeyAlgorithms, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
		default:
			config.HostKeyAlgorithms = append(config.HostKeyAlgorithms, key.Type())
		}
	}
	config.HostKeyAlgorithms = append(config.HostKeyAlgorithms, plainAlgorithms...)

	check := db.HostKeyCallback()
	config.HostKeyCallback = func(_ string, _ net.Addr, key ssh.PublicKey) error {
		// The peer's address plays no part, and behind a proxy there is none.
		err := check(name, &net.TCPAddr{}, key)
		if err == nil || tryPortless && check(portless, &net.TCPAddr{}, key) == nil {
			return nil
		}
		return r.explainHostKey(knownhosts.Normalize(name), key, err)
	}
}

func (r *route) explainHostKey(name string, key ssh.PublicKey, err error) error {
	offered := key.Type() + " " + ssh.FingerprintSHA256(key)
	var mismatch *xknownhosts.KeyError
	switch {
	case !errors.As(err, &mismatch):
		return refused("the host key of %s (%s) is not trusted: %v", name, offered, err)
	case len(mismatch.Want) == 0:
		return refused("unknown host key for %s (%s); if that is its fingerprint, run: echo %s >> %s",
			name, offered, quote(name+" "+strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))), quote(r.knownHostsFiles[0]))
	default:
		recorded := mismatch.Want[0]
		return refused("the host key of %s has changed: it offers %s, and %s:%d has another; "+
			"someone may be intercepting the connection, so remove that line only if you know why it changed",
			name, offered, recorded.Filename, recorded.Line)
	}
}
