package service

import (
	"errors"
	"strings"
	"time"

	"github.com/agentshim/agentshim/pkg/api"
	"github.com/agentshim/agentshim/pkg/broker"
	"github.com/agentshim/agentshim/services/gateway/budget"
)

const (
	// A list's records are read listBatch at a time, since each may hold texts that the list leaves out.
	listBatch = 50
	// recordBytes is what a large record takes while it is decoded, and listEntryBytes what a plain entry takes in a reply.
	recordBytes    = 64 << 10
	listEntryBytes = 4 << 10
	// scannedRecordBytes is what a record with long texts takes before it is decoded.
	scannedRecordBytes = 16 << 10
	// MaxListBytes is the memory at which a page of a list ends, even if it has fewer entries than were asked for.
	MaxListBytes = 24 << 20
	// searchTime is when a page of a filtered list ends, however few entries it has. Its cursor says where to go on.
	searchTime = 200 * time.Millisecond
)

// readList reads one page of a list, and keeps what entryOf makes of each record. That also says how much memory the entry takes.
func readList[Record, Entry any](
	memory *budget.Reservation, page broker.Page, read func(broker.Page) ([]Record, string, error), entryOf func(Record) (Entry, int64),
) (entries []Entry, next string, err error) {
	batchBytes := int64(min(page.Limit, listBatch)) * recordBytes
	if !page.Filter.IsZero() {
		batchBytes += broker.ScanSize * scannedRecordBytes
	}
	if err := memory.Grow(batchBytes); err != nil {
		return nil, "", err
	}
	defer memory.Shrink(batchBytes)
	entries = []Entry{}
	next = page.Cursor
	var size int64
	began := time.Now()
	for len(entries) < page.Limit && size < MaxListBytes {
		var records []Record
		records, next, err = read(broker.Page{Cursor: next, Limit: min(page.Limit-len(entries), listBatch), Filter: page.Filter})
		if err != nil {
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
		if next == "" || !page.Filter.IsZero() && time.Since(began) > searchTime {
			break
		}
	}
	return entries, next, nil
}

const maxQueryChars = 500

func parseSearch(search api.Search) (broker.Filter, error) {
	if err := checkLength("query", search.Query, maxQueryChars, "for any search"); err != nil {
		return broker.Filter{}, err
	}
	words := broker.SearchWords(search.Query)
	if len(words) == 0 && strings.TrimSpace(search.Query) != "" {
		return broker.Filter{}, errors.New("query has no letter or digit, and only those are searched for")
	}
	return broker.Filter{Words: words}, nil
}
