package service

import (
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/services/gateway/budget"
)

const (
	// A list's records are read listBatch at a time, since each may hold texts that the list leaves out.
	listBatch = 50
	// recordBytes is what a large record takes while it is decoded, and listEntryBytes what a plain entry takes in a reply.
	recordBytes    = 64 << 10
	listEntryBytes = 4 << 10
	// MaxListBytes is the memory at which a page of a list ends, even if it has fewer entries than were asked for.
	MaxListBytes = 24 << 20
)

// readList reads one page of a list, and keeps what entryOf makes of each record. That also says how much memory the entry takes.
func readList[Record, Entry any](
	memory *budget.Reservation, page broker.Page, read func(broker.Page) ([]Record, string, error), entryOf func(Record) (Entry, int64),
) (entries []Entry, next string, err error) {
	batchBytes := int64(min(page.Limit, listBatch)) * recordBytes
	if err := memory.Grow(batchBytes); err != nil {
		return nil, "", err
	}
	defer memory.Shrink(batchBytes)
	entries = []Entry{}
	next = page.Cursor
	var size int64
	for left := page.Limit; left > 0 && size < MaxListBytes; left -= listBatch {
		var records []Record
		if records, next, err = read(broker.Page{Cursor: next, Limit: min(left, listBatch)}); err != nil {
			return nil, "", err
		}
		before := size
		for _, record := range records {
			entry, entrySize := entryOf(record)
			entries = append(entries, entry)
			size += entrySize
		}
		if err := memory.Grow(size - before); err != nil {
			return nil, "", err
		}
		if next == "" {
			break
		}
	}
	return entries, next, nil
}
