package state

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"
)

func readFile(t testing.TB, dir string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(dir, FileName))
	must(t, err)
	return content
}

// sampleFile returns a state file after edit. Both meta pages know the sample, as in any file that has been used.
func sampleFile(t *testing.T, edit func(*bolt.Tx) error) []byte {
	dir := t.TempDir()
	store := open(t, dir)
	storeSample(t, store)
	// A second run brings branch and overflow pages.
	large := newRun(2, "b", Running, 200)
	large.Events = make([]Event, 200)
	must(t, store.Commit(large))
	must(t, store.db.Update(edit))
	return readFile(t, dir)
}

func noEdit(*bolt.Tx) error { return nil }

// tryOpen opens content as a state file. A refusal must leave it as it was, and unlocked.
func tryOpen(t *testing.T, dir string, content []byte) (*Store, error) {
	t.Helper()
	must(t, os.WriteFile(filepath.Join(dir, FileName), content, 0o600))
	store, err := Open(dir)
	if err == nil {
		return store, nil
	}
	if !bytes.Equal(readFile(t, dir), content) {
		t.Errorf("the file was changed while being refused with: %v", err)
	}
	if !strings.Contains(err.Error(), dir) || !strings.Contains(err.Error(), "untouched") {
		t.Errorf("the refusal does not name the file and say that it is untouched: %v", err)
	}
	return nil, err
}

func TestAnUntrustworthyFileIsRefusedUntouched(t *testing.T) {
	good, page := sampleFile(t, noEdit), os.Getpagesize()
	strayKey := bytes.Clone(good)
	for at := 2 * page; at < len(good); at += page {
		if binary.NativeEndian.Uint16(good[at+8:]) == branchPage {
			binary.NativeEndian.PutUint32(strayKey[at+headerSize+elementSize:], 1<<30)
		}
	}
	for name, c := range map[string]struct {
		content []byte
		want    error
	}{
		"empty":              {[]byte{}, ErrDamaged},
		"text":               {bytes.Repeat([]byte("not a database\n"), 3000), ErrDamaged},
		"cut in a meta page": {good[:100], ErrDamaged},
		"cut after them":     {good[:2*page], ErrDamaged},
		"cut in the data":    {good[:4*page+9], ErrDamaged},
		"data zeroed":        {append(bytes.Clone(good[:2*page]), make([]byte, len(good)-2*page)...), ErrDamaged},
		"a value altered":    {bytes.ReplaceAll(good, []byte("drain-node"), []byte("drain-nodf")), ErrDamaged},
		"a key out of reach": {strayKey, ErrDamaged},
		"another program's":  {sampleFile(t, func(tx *bolt.Tx) error { return tx.DeleteBucket(metaBucket) }), ErrDamaged},
		"a run's tasks gone": {sampleFile(t, func(tx *bolt.Tx) error { return tx.Bucket(tasksBucket).DeleteBucket([]byte("run-1")) }), ErrDamaged},
		"newer": {sampleFile(t, func(tx *bolt.Tx) error {
			return errors.Join(tx.DeleteBucket(runsBucket), tx.Bucket(metaBucket).Put(formatKey, []byte("2")))
		}), ErrNewer},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := tryOpen(t, t.TempDir(), c.content); !errors.Is(err, c.want) {
				t.Errorf("Open = %v; want %v", err, c.want)
			}
		})
	}
}

func TestRandomDamageIsRefusedOrHarmless(t *testing.T) {
	good, page, dir := sampleFile(t, noEdit), os.Getpagesize(), t.TempDir()
	random := rand.New(rand.NewPCG(1, 2))
	refused := 0
	for range 400 {
		content := bytes.Clone(good)
		// Most of a page's structure is in its first bytes.
		at := page*random.IntN(len(good)/page) + random.IntN([]int{16, 128, 2048}[random.IntN(3)])
		for i := range 1 + random.IntN(8) {
			content[at+i] = byte(random.Uint32())
		}
		store, err := tryOpen(t, dir, content)
		if err != nil {
			if refused++; !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrNewer) {
				t.Fatalf("damage at %d: Open = %v", at, err)
			}
			continue
		}
		wantSample(t, store)
		must(t, store.Commit(taskChange(1)))
		must(t, store.Close())
		if t.Failed() {
			t.Fatalf("damage at %d went unnoticed", at)
		}
	}
	if refused == 0 {
		t.Error("no damage was refused")
	}
}
