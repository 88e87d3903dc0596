package broker

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/agentshim/agentshim/pkg/blob"
	"github.com/agentshim/agentshim/pkg/job"
)

// LinkReader returns the blobs that the head of a chain refers to: the head before it, if that is needed, and all others.
// It must fail if it cannot be sure of them, since the collector deletes what it does not name.
type LinkReader func(ctx context.Context, blobs blob.Store, head *blob.Ref) (parent *blob.Ref, data []*blob.Ref, err error)

// marker finds the blobs that chains consist of.
type marker struct {
	broker *Broker
	// marked has the blobs by their owner and their identity.
	marked map[string]map[string]*blob.Ref
}

func newMarker(b *Broker) *marker {
	return &marker{broker: b, marked: map[string]map[string]*blob.Ref{}}
}

// mark follows chains from their heads, of which any may be nil. It reads what several chains share only once.
func (m *marker) mark(ctx context.Context, readLinks LinkReader, heads ...*blob.Ref) error {
	for _, head := range heads {
		for head != nil && !m.has(head) {
			parent, data, err := readLinks(ctx, m.broker.blobs, head)
			if err != nil {
				return err
			}
			m.add(head)
			for _, ref := range data {
				m.add(ref)
			}
			head = parent
		}
	}
	return nil
}

func (m *marker) markChains(ctx context.Context, chains job.Chains) error {
	for _, tree := range chains.Trees() {
		if err := m.mark(ctx, m.broker.options.PackLinks, tree.Head); err != nil {
			return err
		}
	}
	return m.mark(ctx, m.broker.options.ChangeSetLinks, chains.Changes.Head)
}

// markHeld marks what forks hold of a conversation.
func (m *marker) markHeld(ctx context.Context, uid string) error {
	held, err := m.broker.heldChains(ctx, uid)
	if err != nil {
		return err
	}
	for _, chains := range held {
		if err := m.markChains(ctx, chains); err != nil {
			return err
		}
	}
	return nil
}

func (m *marker) add(ref *blob.Ref) {
	if m.marked[ref.Owner()] == nil {
		m.marked[ref.Owner()] = map[string]*blob.Ref{}
	}
	m.marked[ref.Owner()][identity(ref)] = ref
}

func (m *marker) has(ref *blob.Ref) bool {
	return ref != nil && m.marked[ref.Owner()][identity(ref)] != nil
}

func (m *marker) hasAnyOf(owner string) bool { return len(m.marked[owner]) > 0 }

func (m *marker) ownedBy(owner string) []*blob.Ref {
	return slices.Collect(maps.Values(m.marked[owner]))
}

// identity is the same for all references to a blob. Their JSON is not, since a record with unknown fields is written in another order.
func identity(ref *blob.Ref) string {
	var members map[string]json.RawMessage
	encoded, _ := ref.MarshalJSON()       // it only returns what it holds
	_ = json.Unmarshal(encoded, &members) // which is an object
	sorted, _ := json.Marshal(members)
	return string(sorted)
}
