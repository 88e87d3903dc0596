package upgrade_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/agentshim/agentshim/internal/testenv"
	"github.com/agentshim/agentshim/tools/rig"
)

func pack(t *testing.T, dir, archive string) {
	testenv.Must(t, os.MkdirAll(filepath.Dir(archive), 0o755))
	rig.Shell(t, "tar", "--create", "--gzip", "--sort=name", "--owner=0", "--group=0", "--numeric-owner", "--file", archive, "-C", dir, ".")
}

// unpack returns a new folder with an archive's files.
func unpack(t *testing.T, archive string) string {
	dir := testenv.Dir(t)
	rig.Shell(t, "tar", "--extract", "--no-same-owner", "--file", archive, "-C", dir)
	return dir
}

func writeJSON(t testenv.T, path string, value any) {
	content, err := json.MarshalIndent(value, "", " ")
	testenv.Must(t, err)
	testenv.Write(t, path, string(content)+"\n")
}

func readJSON(t testenv.T, path string, into any) {
	content, err := os.ReadFile(path)
	testenv.Must(t, err)
	testenv.Must(t, json.Unmarshal(content, into))
}

// redisDump is all that a Redis holds, by the type of each key. Unlike an RDB file, it loads into any version of Redis.
type redisDump struct {
	Strings    map[string]string
	Hashes     map[string]map[string]string
	SortedSets map[string][]redis.Z
}

func dialRedis(r *rig.Rig) *redis.Client {
	return redis.NewClient(&redis.Options{Addr: r.Redis.Address, Password: testenv.Password})
}

func dumpRedis(r *rig.Rig, path string) {
	ctx := context.Background()
	client := dialRedis(r)
	defer client.Close()
	dump := redisDump{Strings: map[string]string{}, Hashes: map[string]map[string]string{}, SortedSets: map[string][]redis.Z{}}
	keys, err := client.Keys(ctx, "*").Result()
	testenv.Must(r.T, err)
	for _, key := range keys {
		switch kind := client.Type(ctx, key).Val(); kind {
		case "string":
			dump.Strings[key], err = client.Get(ctx, key).Result()
		case "hash":
			dump.Hashes[key], err = client.HGetAll(ctx, key).Result()
		case "zset":
			dump.SortedSets[key], err = client.ZRangeWithScores(ctx, key, 0, -1).Result()
		default:
			r.T.Fatalf("cannot dump %s, which has the type %q", key, kind)
		}
		testenv.Must(r.T, err)
	}
	writeJSON(r.T, path, dump)
}

func restoreRedis(r *rig.Rig, path string) {
	var dump redisDump
	readJSON(r.T, path, &dump)
	ctx := context.Background()
	client := dialRedis(r)
	defer client.Close()
	testenv.Must(r.T, client.MSet(ctx, dump.Strings).Err())
	for key, fields := range dump.Hashes {
		testenv.Must(r.T, client.HSet(ctx, key, fields).Err())
	}
	for key, members := range dump.SortedSets {
		testenv.Must(r.T, client.ZAdd(ctx, key, members...).Err())
	}
}

// moveUsage files the stored usage under another day, since old usage is neither shown nor kept.
// It edits the bytes of the keys in place, so that today's binary is still the first to open the store.
// All such keys have the same day, so their lengths and their order stay the same.
func moveUsage(t *testing.T, dir, from, to string) {
	for _, name := range []string{storeFile, journalFile, redisFile} {
		path := filepath.Join(dir, name)
		content, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue // it belongs to another layout
		}
		testenv.Must(t, err)
		content = bytes.ReplaceAll(content, []byte("/"+from+"/"), []byte("/"+to+"/"))
		if name == journalFile {
			updateChecksums(content)
		}
		testenv.Write(t, path, string(content))
	}
}

// updateChecksums mends an edited journal, each of whose records is a length, a CRC-32 and a body.
func updateChecksums(journal []byte) {
	const headerSize = 8
	for len(journal) >= headerSize {
		end := headerSize + int(binary.LittleEndian.Uint32(journal))
		if end > len(journal) {
			return // the kill cut this record short
		}
		binary.LittleEndian.PutUint32(journal[4:], crc32.ChecksumIEEE(journal[headerSize:end]))
		journal = journal[end:]
	}
}
