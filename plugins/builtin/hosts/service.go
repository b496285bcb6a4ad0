package hosts

import (
	"fmt"
	"strings"

	"github.com/upgraded/upgraded/plugins"
)

// A kubelet also fails until its node joins, and systemd may still count those restarts. Only a young process makes a loop.
const (
	loopRestarts  = 3
	loopUpSeconds = 10
)

func kubeletService(h host) []plugins.Finding {
	const readJournal = "find the cause with `journalctl -u kubelet -n 50`, fix it, then run `systemctl restart kubelet`"
	name, service := h.node.Name, h.Kubelet.Service
	var finding plugins.Finding
	switch {
	case service.Active == "":
		finding = plugins.Unknown(name, "systemd did not answer about the kubelet", "see that `systemctl status kubelet` works on the host")
	case strings.HasPrefix(service.Enabled, "masked"):
		finding = plugins.Block(name, "the kubelet's unit is masked, so it cannot be restarted", "run `systemctl unmask kubelet`")
	case strings.HasPrefix(service.Sub, "auto-restart"), service.Active == "active" && service.Restarts >= loopRestarts && service.UpSeconds < loopUpSeconds:
		finding = plugins.Block(name, "the kubelet is in a restart loop", readJournal)
	case service.Active != "active":
		finding = plugins.Block(name, fmt.Sprintf("the kubelet is %s (%s)", service.Active, service.Sub), readJournal)
	case service.Enabled == "disabled", service.Enabled == "enabled-runtime":
		finding = plugins.Warn(name, "the kubelet is not enabled, so the node would not return from a reboot or power loss", "run `systemctl enable kubelet`")
	default:
		return nil
	}
	return []plugins.Finding{finding}
}
