package store

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
)

// journal is the commits that a Bolt's file does not have yet. Each record is its length, its
// CRC-32 and its changes; each change is a kind, and a key and a value behind their lengths.
// A change holds the new value, never a step, so a record may be applied twice.
type journal struct {
	file *os.File
	// size is where the last whole record ends.
	size int64
}

type change struct {
	kind       byte
	key, value []byte
}

const (
	putValue, deleteValue, putCounter = 'p', 'd', 'c'
	headerSize                        = 8
)

func openJournal(path string) (*journal, error) {
	file, err := os.OpenFile(path+".journal", os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = dir.Sync()
		_ = dir.Close() // so that the name lasts; Windows cannot, and need not
	}
	return &journal{file: file}, nil
}

// read returns the changes of all whole records. What follows them was never acknowledged.
func (j *journal) read() (changes []change, err error) {
	stored, err := io.ReadAll(io.NewSectionReader(j.file, 0, 1<<62))
	for j.size = 0; len(stored) >= headerSize; {
		end := headerSize + int64(binary.LittleEndian.Uint32(stored))
		if end == headerSize || end > int64(len(stored)) || crc32.ChecksumIEEE(stored[headerSize:end]) != binary.LittleEndian.Uint32(stored[4:]) {
			break
		}
		for body := stored[headerSize:end]; len(body) > 0; {
			c := change{kind: body[0]}
			c.key, body = cutField(body[1:])
			c.value, body = cutField(body)
			changes = append(changes, c)
		}
		stored = stored[end:]
		j.size = j.size + end
	}
	return changes, err
}

func cutField(body []byte) (field, rest []byte) {
	size, width := binary.Uvarint(body)
	if width <= 0 || size > uint64(len(body)-width) {
		return nil, nil
	}
	return body[width:][:size], body[width:][size:]
}

// add returns when the changes are on disk.
func (j *journal) add(changes []change) error {
	record := make([]byte, headerSize, 4096)
	for _, c := range changes {
		record = append(binary.AppendUvarint(append(record, c.kind), uint64(len(c.key))), c.key...)
		record = append(binary.AppendUvarint(record, uint64(len(c.value))), c.value...)
	}
	binary.LittleEndian.PutUint32(record, uint32(len(record)-headerSize))
	binary.LittleEndian.PutUint32(record[4:], crc32.ChecksumIEEE(record[headerSize:]))
	_, err := j.file.WriteAt(record, j.size)
	if err == nil {
		err = j.file.Sync()
	}
	if err == nil {
		j.size += int64(len(record))
	} else if j.cut(j.size) != nil {
		err = errors.Join(ErrUncertain, err)
	}
	return err
}

// cut drops all from that place on, for good.
func (j *journal) cut(size int64) error {
	if err := j.file.Truncate(size); err != nil {
		return err
	}
	j.size = size
	return j.file.Sync()
}
