package remote

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/google/shlex"

	"github.com/upgraded/upgraded/internal/inventory"
)

const maxJumps = 8

// Names reach a shell through ProxyCommand, and the operator's through the remedies that we print.
var plainName = regexp.MustCompile(`^[\pL\pN_:.][\pL\pN_:.@%+\\-]*$`)

// route is a target with the SSH configuration and the defaults filled in.
type route struct {
	alias, hostname, port, user string
	password                    inventory.Secret
	// keyFiles were asked for. The default files come after the agent's keys.
	keyFiles, certificateFiles []string
	onlyKeyFiles               bool
	agentSocket                string
	// knownHostsFiles is never empty, and starts with the one to which a key should be added.
	knownHostsFiles []string
	hostKeyAlias    string
	proxyCommand    string
	jump            *target
}

func (r *route) address() string { return net.JoinHostPort(r.hostname, r.port) }

// resolve reads the configuration afresh, so that a repair counts at the next attempt.
func (t target) resolve(ctx context.Context) (*route, error) {
	if !plainName.MatchString(t.address) {
		return nil, refused("%q is no host name or address; correct ansible_host", t.address)
	}
	account, err := user.Current()
	if err != nil {
		account = &user.User{}
	}
	all := t.options.clone()
	if err := all.addConfiguration(ctx, t.address, account.HomeDir); err != nil {
		return nil, err
	}
	r := &route{
		alias:        t.address,
		hostname:     cmp.Or(all.first("hostname"), t.address),
		port:         cmp.Or(all.first("port"), "22"),
		user:         cmp.Or(all.first("user"), account.Username),
		password:     t.password,
		onlyKeyFiles: strings.EqualFold(all.first("identitiesonly"), "yes"),
		hostKeyAlias: all.first("hostkeyalias"),
	}
	for _, name := range []string{r.hostname, r.port, r.user} {
		if !plainName.MatchString(name) {
			return nil, refused("%q is no host, port or user; set ansible_host, ansible_port and ansible_user", name)
		}
	}
	r.proxyCommand = r.expand(all.first("proxycommand"))
	r.agentSocket = os.Getenv("SSH_AUTH_SOCK")
	if sockets := all["identityagent"]; sockets != nil && sockets[0] != "SSH_AUTH_SOCK" {
		r.agentSocket = r.expandPath(os.ExpandEnv(all.first("identityagent")))
	}

	asked := slices.DeleteFunc(all["identityfile"], func(file string) bool {
		return slices.Contains(defaultKeyFiles, file) && !slices.Contains(t.options["identityfile"], file)
	})
	r.keyFiles = r.expandPaths(slices.Concat(asked, t.lent["identityfile"]))
	r.certificateFiles = r.expandPaths(all["certificatefile"])
	r.knownHostsFiles = r.expandPaths(slices.Concat(
		knownHostsFiles(all.first("userknownhostsfile"), "~/.ssh/known_hosts", "~/.ssh/known_hosts2"),
		knownHostsFiles(t.lent.first("userknownhostsfile")),
		knownHostsFiles(all.first("globalknownhostsfile"), "/etc/ssh/ssh_known_hosts"),
	))
	return r, r.setJump(t, all)
}

func (r *route) setJump(t target, all options) error {
	var jump target
	switch hops := all.first("proxyjump"); {
	case hops != "":
		var err error
		if jump, err = parseJump(r.expand(hops)); err != nil {
			return refused("%v", err)
		}
		jump.options.add(configFile, t.options.first(configFile))
	case t.bastion != nil && !all.hasProxy():
		jump = *t.bastion
	default:
		return nil
	}
	if jump.depth = t.depth + 1; jump.depth > maxJumps {
		return refused("more than %d jump hosts in a row; give the jump host itself \"ProxyJump none\"", maxJumps)
	}
	jump.lent = options{}
	for _, keyword := range []string{"identityfile", "userknownhostsfile"} {
		jump.lent[keyword] = slices.Concat(t.options[keyword], t.lent[keyword])
	}
	r.jump = &jump
	return nil
}

// addConfiguration asks OpenSSH what its files say, since only it knows all of Match and Include.
func (o options) addConfiguration(ctx context.Context, address, accountHome string) error {
	file := expandHome(o.first(configFile))
	// ssh looks for its files in the account's home, and we in $HOME.
	if own := expandHome("~/.ssh/config"); file == "" && expandHome("~") != accountHome && exists(own) {
		file = own
	}
	program, err := exec.LookPath("ssh")
	if err != nil {
		if file = cmp.Or(file, expandHome("~/.ssh/config")); file != os.DevNull && exists(file) {
			return refused("reading %s takes the ssh program; install the OpenSSH client", file)
		}
		return nil
	}
	// Without -T, a remark on terminals would hide ssh's complaint.
	args := []string{"-G", "-T"}
	for flag, value := range map[string]string{"-F": file, "-l": o.first("user"), "-p": o.first("port")} {
		if value != "" {
			args = append(args, flag, value)
		}
	}
	var complaint tail
	command := exec.CommandContext(ctx, program, append(args, "--", address)...)
	command.Stderr = &complaint
	detach(command)
	output, err := wholeOutput(command)
	if err != nil && ctx.Err() != nil {
		return unreachable("ssh -G did not finish reading the SSH configuration; look at this machine's load, and at any Match exec")
	}
	if err != nil {
		return refused("ssh -G cannot read the SSH configuration: %s", cmp.Or(complaint.line(), err.Error()))
	}
	accountDefault := filepath.Join(accountHome, ".ssh/known_hosts")
	for line := range strings.Lines(string(output)) {
		if line != "userknownhostsfile "+accountDefault+" "+accountDefault+"2\n" {
			// The copy lets go of the rest of the output.
			o.addLine(strings.Clone(line))
		}
	}
	return nil
}

// wholeOutput reads to the end however loaded this machine is, and does not mind an agent
// that a Match exec has left running with standard error open.
func wholeOutput(command *exec.Cmd) ([]byte, error) {
	stdout, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		return nil, err
	}
	output, readErr := io.ReadAll(stdout)
	if err := command.Wait(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return nil, err
	}
	return output, readErr
}

// knownHostsFiles splits a list of files. /dev/null is a way to turn verification off, so it counts as unset.
func knownHostsFiles(list string, defaults ...string) []string {
	files, _ := shlex.Split(list)
	if files = slices.DeleteFunc(files, func(file string) bool { return file == os.DevNull }); len(files) > 0 {
		return files
	}
	return defaults
}

// expand replaces the tokens of ssh_config(5).
func (r *route) expand(text string) string {
	return strings.NewReplacer("%%", "%", "%h", r.hostname, "%n", r.alias, "%p", r.port, "%r", r.user,
		"%d", expandHome("~"), "%u", os.Getenv("USER")).Replace(text)
}

func (r *route) expandPath(path string) string { return expandHome(r.expand(strings.Trim(path, `"`))) }

func (r *route) expandPaths(paths []string) []string {
	var expanded []string
	for _, path := range paths {
		if path = r.expandPath(path); !slices.Contains(expanded, path) {
			expanded = append(expanded, path)
		}
	}
	return expanded
}

func expandHome(path string) string {
	if path != "~" && !strings.HasPrefix(path, "~/") {
		return path
	}
	home := os.Getenv("HOME")
	if home == "" {
		if account, err := user.Current(); err == nil {
			home = account.HomeDir
		}
	}
	return filepath.Join(home, path[1:])
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
