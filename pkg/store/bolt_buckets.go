package store

import (
	"errors"
	"strconv"

	"go.etcd.io/bbolt"
)

const (
	valuesBucket   = "values"
	countersBucket = "counters"
)

// buckets is the store's content within one bbolt transaction.
type buckets struct {
	// values holds each key's version followed by its value.
	values *bbolt.Bucket
	// counters holds the counters that are not zero, in decimal.
	counters *bbolt.Bucket
}

func bucketsOf(tx *bbolt.Tx) buckets {
	return buckets{values: tx.Bucket([]byte(valuesBucket)), counters: tx.Bucket([]byte(countersBucket))}
}

func createBuckets(tx *bbolt.Tx) (changed bool, err error) {
	if tx.Bucket([]byte(valuesBucket)) != nil {
		return false, nil
	}
	_, valuesErr := tx.CreateBucket([]byte(valuesBucket))
	_, countersErr := tx.CreateBucket([]byte(countersBucket))
	return true, errors.Join(valuesErr, countersErr)
}

func (b buckets) version(key string) Version {
	stored := b.values.Get([]byte(key))
	return Version(stored[:min(len(stored), versionSize)])
}

func (b buckets) count(name string) int64 {
	count, _ := strconv.ParseInt(string(b.counters.Get([]byte(name))), 10, 64) // a missing counter is zero
	return count
}

func (b buckets) setCount(name string, count int64) error {
	if count == 0 {
		return b.counters.Delete([]byte(name))
	}
	return b.counters.Put([]byte(name), strconv.AppendInt(nil, count, 10))
}

// check reports whether txn is to be applied. It is not if it is refused, or has been applied before.
func (b buckets) check(txn Txn) (isNew bool, refusal error) {
	for key := range txn.Expect {
		if b.version(key) == txn.ID {
			return false, nil
		}
	}
	for key, expected := range txn.Expect {
		if b.version(key) != expected {
			return false, ErrConflict
		}
	}
	for name, delta := range txn.Add {
		if delta.By >= 0 && delta.Limit > 0 && b.count(name)+delta.By > delta.Limit {
			return false, &LimitError{Counter: name}
		}
	}
	return true, nil
}

func (b buckets) apply(txn Txn) error {
	var errs []error
	for name, delta := range txn.Add {
		errs = append(errs, b.setCount(name, b.count(name)+delta.By))
	}
	for _, name := range txn.Clear {
		errs = append(errs, b.setCount(name, 0))
	}
	for key, value := range txn.Put {
		errs = append(errs, b.values.Put([]byte(key), encode(txn.ID, value)))
	}
	for _, key := range txn.Delete {
		errs = append(errs, b.values.Delete([]byte(key)))
	}
	return errors.Join(errs...)
}
