package facts

// Etcd is what the host's own etcd member says of itself and of its cluster.
type Etcd struct {
	// DataBytes is the size of the data directory.
	DataBytes int64 `json:"dataBytes"`
	// QuotaBytes is the limit on DBBytes.
	QuotaBytes int64 `json:"quotaBytes"`
	// NotAsked says why the member could not be asked. Nothing below is known then.
	NotAsked string `json:"notAsked,omitempty"`
	// Problem says why the member is not healthy, and is empty if it is. Alarms do not count.
	Problem string `json:"problem,omitempty"`

	// ID is in hexadecimal, as etcdctl prints it. It is empty if the member did not answer.
	ID string `json:"id,omitempty"`
	// Version is that of the running program, whatever its image's tag says.
	Version      string       `json:"version,omitempty"`
	DBBytes      int64        `json:"dbBytes,omitempty"`
	DBBytesInUse int64        `json:"dbBytesInUse,omitempty"`
	Members      []EtcdMember `json:"members,omitempty"`
	Alarms       []EtcdAlarm  `json:"alarms,omitempty"`
}

// EtcdMember is an entry of the member list.
type EtcdMember struct {
	ID string `json:"id"`
	// Name is empty for a member that was added and never started.
	Name    string `json:"name,omitempty"`
	Learner bool   `json:"learner,omitempty"`
}

// EtcdAlarm is a raised alarm, such as NOSPACE or CORRUPT.
type EtcdAlarm struct {
	MemberID string `json:"memberID"`
	Alarm    string `json:"alarm"`
}
