package facts

import "encoding/json"

// Service is the state of a systemd unit, in systemd's words.
type Service struct {
	// Active is "active", "activating", "failed" and so on, or empty if systemd did not answer.
	Active string `json:"active"`
	// Sub is "running", "auto-restart" and so on.
	Sub string `json:"sub"`
	// Enabled is "enabled", "disabled", "masked" and so on.
	Enabled string `json:"enabled"`
	// Restarts counts the automatic restarts since the unit was last started by hand.
	Restarts int `json:"restarts,omitempty"`
	// UpSeconds is the age of the main process.
	UpSeconds int `json:"upSeconds,omitempty"`
}

// Kubelet is the kubelet's service, and the settings that its next start would use.
type Kubelet struct {
	Service Service `json:"service"`
	// Flags are in the order of the command line.
	Flags []Flag `json:"flags,omitempty"`
	// Config is the file that --config names.
	Config KubeletConfig `json:"config"`
	// DropIns are the files of --config-dir, in the order in which they override Config.
	DropIns []KubeletConfig `json:"dropIns,omitempty"`
}

// Flag is a flag of the kubelet.
type Flag struct {
	// Name has no leading dashes.
	Name string `json:"name"`
	// Value is given only for flags that the built-in checks read, since others can hold credentials.
	Value string `json:"value,omitempty"`
	// Source is the environment file that sets the flag, or empty for the systemd unit and its drop-ins.
	Source string `json:"source,omitempty"`
}

// Withheld stands for the values of staticPodURL and staticPodURLHeader, which can hold credentials.
const Withheld = "withheld"

// KubeletConfig is a file that holds a KubeletConfiguration.
type KubeletConfig struct {
	Path string `json:"path"`
	// JSON is nil if the file is missing or malformed, and Problem then says which.
	JSON    json.RawMessage `json:"json,omitempty"`
	Problem string          `json:"problem,omitempty"`
}

// Runtime is the container runtime behind the kubelet's endpoint.
type Runtime struct {
	// Socket is the path of that endpoint.
	Socket string       `json:"socket"`
	State  RuntimeState `json:"state"`
	// KubeadmSocket is the path that kubeadm has recorded on the host, if it has.
	KubeadmSocket string `json:"kubeadmSocket,omitempty"`
	// Name and Version are the runtime's own answer, such as "containerd" and "1.7.27".
	Name    string `json:"name,omitempty"`
	Version string `json:"version,omitempty"`
	// Images are the tags of the Kubernetes system images that it holds.
	Images []string `json:"images,omitempty"`

	// The rest comes from containerd's configuration, and is empty for other runtimes.

	PauseImage string     `json:"pauseImage,omitempty"`
	Registries []Registry `json:"registries,omitempty"`
	// LogsIn is set if it has a login for some registry, and so may see more than an anonymous client does.
	LogsIn bool `json:"logsIn,omitempty"`
}

// RuntimeState is the outcome of a CRI v1 Version call.
type RuntimeState string

// The outcomes of that call.
const (
	RuntimeAnswers  RuntimeState = "answers"
	RuntimeNoSocket RuntimeState = "no-socket"
	// RuntimeSilent means that the connection was refused or the call timed out.
	RuntimeSilent RuntimeState = "silent"
	// RuntimeNoCRI means that the runtime is up and does not serve CRI v1.
	RuntimeNoCRI RuntimeState = "no-cri"
	// RuntimeNotAsked means that the host has no curl with HTTP/2.
	RuntimeNotAsked RuntimeState = "not-asked"
)

// Registry is the runtime's configuration for one registry.
type Registry struct {
	// Name is the registry as an image names it, or "*" for all that have no entry.
	Name string `json:"name"`
	// Endpoints are the API roots that the runtime tries, in order, such as "https://mirror.example/v2".
	Endpoints []string `json:"endpoints,omitempty"`
	// Exclusive is set if the runtime does not fall back on the registry itself.
	Exclusive bool `json:"exclusive,omitempty"`
}

// CNI is the pod network's configuration on the host.
type CNI struct {
	// ConfDir and BinDirs are the runtime's. They are empty if its configuration could not be read, as for any
	// runtime but containerd: nothing is then known of Configs and Binaries.
	ConfDir string   `json:"confDir,omitempty"`
	BinDirs []string `json:"binDirs,omitempty"`
	// Configs are sorted by file name. The runtime uses the first.
	Configs []CNIConfig `json:"configs,omitempty"`
	// Binaries names the executable files in BinDirs.
	Binaries []string `json:"binaries,omitempty"`
}

// CNIConfig is one network configuration file.
type CNIConfig struct {
	Path string `json:"path"`
	// Malformed is set if the file is not a JSON object.
	Malformed bool `json:"malformed,omitempty"`
	// Version is the file's cniVersion.
	Version string `json:"version,omitempty"`
	// Plugins names the binaries that it runs: each plugin's type, and each IPAM type.
	Plugins []string `json:"plugins,omitempty"`
}
