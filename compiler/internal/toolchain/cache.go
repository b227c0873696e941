package toolchain

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/gob"
	"encoding/hex"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"
)

const cacheLimit = 1 << 30

type key [sha256.Size]byte

// keyOf hashes lists of strings so that no two different inputs are spelled alike.
func keyOf(lists ...[]string) key {
	var spelled []byte
	for _, list := range lists {
		spelled = binary.AppendUvarint(spelled, uint64(len(list)))
		for _, text := range list {
			spelled = append(binary.AppendUvarint(spelled, uint64(len(text))), text...)
		}
	}
	return sha256.Sum256(spelled)
}

// cache keeps compiled code in one file for each key. An entry starts with a checksum of its key and
// contents, so one that is damaged, half written or misplaced is a miss, and processes need no lock.
// Every failure only costs a compilation. A nil cache keeps nothing.
type cache struct {
	dir   string
	limit int64
	grown atomic.Bool
}

func openCache(options Options) *cache {
	if options.NoCache {
		return nil
	}
	root := options.CacheDir
	if root == "" {
		user, err := os.UserCacheDir()
		if err != nil {
			return nil
		}
		root = filepath.Join(user, "trivet")
	}
	dir := filepath.Join(root, "code")
	if os.MkdirAll(dir, 0o700) != nil {
		return nil
	}
	// Whoever can write here chooses the code that this user runs.
	if info, err := os.Stat(dir); err != nil || !isPrivate(info) {
		return nil
	}
	return &cache{dir: dir, limit: cacheLimit}
}

func (c *cache) get(k key, build func() (Code, error)) (Code, error) {
	if c == nil {
		return build()
	}
	path := filepath.Join(c.dir, hex.EncodeToString(k[:]))
	if code, ok := c.read(path, k); ok {
		_ = os.Chtimes(path, time.Time{}, time.Now())
		return code, nil
	}
	code, err := build()
	var body bytes.Buffer
	if err == nil && gob.NewEncoder(&body).Encode(code) == nil {
		_ = os.WriteFile(path, append(checksum(k, body.Bytes()), body.Bytes()...), 0o600)
		c.grown.Store(true)
	}
	return code, err
}

func checksum(k key, body []byte) []byte {
	hash := sha256.New()
	hash.Write(k[:])
	hash.Write(body)
	return hash.Sum(nil)
}

func (c *cache) read(path string, k key) (code Code, ok bool) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > c.limit {
		return Code{}, false
	}
	entry, err := os.ReadFile(path) //nolint:gosec // The name is a hash.
	if err != nil || len(entry) < sha256.Size || !bytes.Equal(entry[:sha256.Size], checksum(k, entry[sha256.Size:])) {
		return Code{}, false
	}
	err = gob.NewDecoder(bytes.NewReader(entry[sha256.Size:])).Decode(&code)
	return code, err == nil
}

// trim removes the entries that were used longest ago, until the rest fit the limit.
func (c *cache) trim() {
	if c == nil || !c.grown.Load() {
		return
	}
	listed, _ := os.ReadDir(c.dir)
	var entries []fs.FileInfo
	for _, entry := range listed {
		if info, err := entry.Info(); err == nil && len(info.Name()) == hex.EncodedLen(sha256.Size) {
			entries = append(entries, info)
		}
	}
	slices.SortFunc(entries, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var size int64
	for _, entry := range entries {
		if size += entry.Size(); size > c.limit {
			_ = os.Remove(filepath.Join(c.dir, entry.Name()))
		}
	}
}
