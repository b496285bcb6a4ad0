package state

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"

	bolt "go.etcd.io/bbolt"
)

// bbolt checksums only its two meta pages, so each value starts with a CRC-32 of its key and its JSON.
func checksum(key, text []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(key), crc32.IEEETable, text)
}

func put[T any](bucket *bolt.Bucket, key []byte, value T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return bucket.Put(key, append(binary.BigEndian.AppendUint32(nil, checksum(key, text)), text...))
}

func unseal(key, sealed []byte) ([]byte, error) {
	if len(sealed) < crc32.Size || binary.BigEndian.Uint32(sealed) != checksum(key, sealed[crc32.Size:]) {
		return nil, fmt.Errorf("record %.80q is missing or fails its checksum", key)
	}
	return sealed[crc32.Size:], nil
}

func decode[T any](key, sealed []byte, into *T) error {
	text, err := unseal(key, sealed)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}

func get[T any](bucket *bolt.Bucket, key []byte, into *T) error {
	return decode(key, bucket.Get(key), into)
}

func seqKey(seq uint64) []byte { return binary.BigEndian.AppendUint64(nil, seq) }
