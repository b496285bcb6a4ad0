# A worker. The benchmark adds 49 more images, since a kubelet reports 50.
metadata:
  labels: {kubernetes.io/os: linux, kubernetes.io/arch: amd64, node.kubernetes.io/instance-type: large}
  annotations: {node.alpha.kubernetes.io/ttl: "0", volumes.kubernetes.io/controller-managed-attach-detach: "true"}
status:
  capacity: {cpu: "16", memory: 64Gi, pods: "110", ephemeral-storage: 200Gi}
  allocatable: {cpu: "15", memory: 60Gi, pods: "110", ephemeral-storage: 180Gi}
  conditions:
  - {type: MemoryPressure, status: "False", reason: KubeletHasSufficientMemory, message: kubelet has sufficient memory available}
  - {type: DiskPressure, status: "False", reason: KubeletHasNoDiskPressure, message: kubelet has no disk pressure}
  - {type: PIDPressure, status: "False", reason: KubeletHasSufficientPID, message: kubelet has sufficient PID available}
  - {type: Ready, status: "True", reason: KubeletReady, message: kubelet is posting ready status}
  nodeInfo: {kubeletVersion: v1.33.4, containerRuntimeVersion: "containerd://1.7.24", kernelVersion: 6.1.0-28-amd64, osImage: Debian GNU/Linux 12}
  images:
  - names: ["registry.k8s.io/pause:3.10"]
