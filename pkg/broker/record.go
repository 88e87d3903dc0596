package broker

import (
	"reflect"

	"github.com/agentshim/agentshim/pkg/record"
	"github.com/agentshim/agentshim/pkg/store"
)

// edit is a value as it was read and as it is to be. Nil stands for none.
type edit[T any] struct{ old, new *T }

type records[T any] map[string]*edit[T]

func (r *edit[T]) changed() bool { return !reflect.DeepEqual(r.old, r.new) }

// written is a record as this broker last wrote it. Most reads are of such a one, and decoding it
// again would cost as much as reading it.
type written struct {
	version store.Version
	value   any
}

const writtenRecords = 512

func remember[T any](b *Broker, loaded records[T], write store.Txn) {
	for key, r := range loaded {
		if _, ok := write.Put[key]; ok {
			b.written.Add(key, written{version: write.ID, value: *r.new})
		} else if r.new == nil {
			b.written.Remove(key)
		}
	}
}

func assume[T any](t *txn, loaded records[T], keys []string) {
	for _, key := range keys {
		last, _ := t.broker.written.Peek(key)
		if value, ok := last.value.(T); ok {
			t.entries[key] = store.Entry{Version: last.version}
			loaded[key] = &edit[T]{old: &value, new: new(value)}
		}
	}
}

// decode returns nil for a missing record. The value may share its slices and pointers with others,
// so they are to be replaced, and never written through.
func decode[T any](b *Broker, key string, entry store.Entry) (*T, error) {
	if entry.Version == "" {
		return nil, nil
	}
	if last, ok := b.written.Peek(key); ok && last.version == entry.Version {
		return new(last.value.(T)), nil
	}
	value := new(T)
	if err := record.Decode(entry.Value, value); err != nil {
		return nil, err
	}
	return value, nil
}
