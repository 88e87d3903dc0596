package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"log/slog"
	"os"
	"strconv"

	"go.etcd.io/bbolt"
)

// The first release kept its latest commits in a write-ahead log beside the bbolt file. This file reads one that a crash has left.
//
// A record is its length, its CRC-32 and its changes. A change is a kind, then a key and a value that each follow their length.
// It holds the new value and never a difference, so replaying a log twice does no harm.
const (
	journalHeaderSize = 8

	putValue    = 'p'
	deleteValue = 'd'
	putCounter  = 'c'
)

var errDamagedJournal = errors.New("a record has the right checksum but cannot be read")

// replayJournal moves the commits of the log at path into the store, and deletes the log.
func (b *Bolt) replayJournal(path string) error {
	journal, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	records, rest := wholeRecords(journal)
	// Each record was synced before the next was written, so a crash can have torn only the last.
	if hasWholeRecord(rest) {
		return fmt.Errorf("%s is damaged at byte %d, before later commits: restore a backup, or cut it to that size to go on without them",
			path, len(journal)-len(rest))
	}
	if len(rest) > 0 {
		slog.Warn("the journal's last commit is left out: a crash has cut it short, or it is damaged", "journal", path)
	}
	err = b.update(func(tx *bbolt.Tx) (bool, error) {
		for _, record := range records {
			if err := replayRecord(bucketsOf(tx), record); err != nil {
				return false, err
			}
		}
		return len(records) > 0, nil
	})
	if err != nil {
		return fmt.Errorf("take in %s: %w", path, err)
	}
	return deleteJournal(path)
}

// wholeRecords returns the records up to the first that is not whole, and the rest of the journal.
func wholeRecords(journal []byte) (records [][]byte, rest []byte) {
	for {
		record := recordAt(journal)
		if record == nil {
			return records, journal
		}
		records = append(records, record)
		journal = journal[journalHeaderSize+len(record):]
	}
}

// hasWholeRecord tries every offset, since the damage may be in a record's length.
func hasWholeRecord(journal []byte) bool {
	for offset := range journal {
		if recordAt(journal[offset:]) != nil {
			return true
		}
	}
	return false
}

// recordAt returns the changes of the record with which the bytes begin, or nil if they begin with no whole record.
func recordAt(journal []byte) []byte {
	if len(journal) < journalHeaderSize {
		return nil
	}
	size := uint64(binary.LittleEndian.Uint32(journal))
	checksum := binary.LittleEndian.Uint32(journal[4:])
	rest := journal[journalHeaderSize:]
	if size == 0 || size > uint64(len(rest)) || crc32.ChecksumIEEE(rest[:size]) != checksum {
		return nil
	}
	return rest[:size]
}

func replayRecord(stored buckets, record []byte) error {
	for len(record) > 0 {
		key, afterKey, hasKey := cutField(record[1:])
		value, afterValue, hasValue := cutField(afterKey)
		if !hasKey || !hasValue {
			return errDamagedJournal
		}
		if err := replayChange(stored, record[0], key, value); err != nil {
			return err
		}
		record = afterValue
	}
	return nil
}

func replayChange(stored buckets, kind byte, key, value []byte) error {
	switch kind {
	case putValue:
		return stored.values.Put(key, value)
	case deleteValue:
		return stored.values.Delete(key)
	case putCounter:
		count, err := strconv.ParseInt(string(value), 10, 64)
		if err != nil {
			return errDamagedJournal
		}
		return stored.setCount(string(key), count)
	}
	return errDamagedJournal
}

// cutField splits off a field that follows its length.
func cutField(data []byte) (field, rest []byte, ok bool) {
	size, width := binary.Uvarint(data)
	if width <= 0 || size > uint64(len(data)-width) {
		return nil, nil, false
	}
	data = data[width:]
	return data[:size], data[size:], true
}

// deleteJournal first empties the log on disk. If a power cut brought it back, it would undo later commits.
func deleteJournal(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	if err := errors.Join(file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Remove(path)
}
