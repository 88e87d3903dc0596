package pool

import (
	"math"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/agentshim/agentshim/services/worker/workspace"
)

const (
	// maxKinds and maxCustomers bound what is remembered. Those that were used longest ago are forgotten first.
	maxKinds     = 64
	maxCustomers = 64
	// maxUses is enough to ask for more spares than any worker keeps.
	maxUses = 32

	firstRetryDelay = 10 * time.Second
	maxRetryDelay   = 10 * time.Minute
)

// demand is what jobs have lately asked for. It decides which spares to keep.
type demand[P Process] struct {
	// kinds has the most recently used first.
	kinds []*kind[P]
}

// kind is the demand for one set of repositories, or for empty folders.
type kind[P Process] struct {
	name string
	// customers has the most recently used first.
	customers []*customer[P]
	// standing, if set, is served with all that the others leave of its Limit. It never expires.
	standing *customer[P]
	// version is the last that was seen, at the time checked.
	version string
	checked time.Time
	// size is how many bytes one spare takes on disk. It is 0 until one has been made, or the example has been measured.
	size int64
	// example is set only while it waits to be measured.
	example *workspace.Dir
}

// customer is an order that one caller has placed under one key.
type customer[P Process] struct {
	order Order[P]
	kind  *kind[P]
	// uses are the times of its latest jobs, oldest first.
	uses []time.Time
	// Nothing is made for it before retryAt.
	retryAt time.Time
	delays  *backoff.ExponentialBackOff
}

// wanted returns how many spares the customer's jobs call for. One job asks for one, since it may be the only one.
// A few show a repository to be in steady use, where a burst may come next.
func (c *customer[P]) wanted() int {
	if c.order.Files == nil {
		return math.MaxInt
	}
	return len(c.uses) * len(c.uses)
}

func (c *customer[P]) noteFailure() {
	if c.delays == nil {
		c.delays = &backoff.ExponentialBackOff{InitialInterval: firstRetryDelay, Multiplier: 2, MaxInterval: maxRetryDelay}
	}
	c.retryAt = time.Now().Add(c.delays.NextBackOff())
}

func (c *customer[P]) noteSuccess() {
	c.delays = nil
	c.retryAt = time.Time{}
}

func (k *kind[P]) noteVersion(version string) {
	if version != "" {
		k.version = version
		k.checked = time.Now()
	}
}

// find returns the kind with that name, or nil.
func (d *demand[P]) find(name string) *kind[P] {
	if i := slices.IndexFunc(d.kinds, func(k *kind[P]) bool { return k.name == name }); i >= 0 {
		return d.kinds[i]
	}
	return nil
}

// use returns the kind with that name, which becomes the most recently used.
func (d *demand[P]) use(name string) *kind[P] {
	k := d.find(name)
	if k == nil {
		k = &kind[P]{name: name}
	}
	d.kinds = moveToFront(d.kinds, k)
	return k
}

func (d *demand[P]) addStanding(order Order[P]) {
	k := d.use(order.Kind)
	k.standing = &customer[P]{order: order, kind: k}
}

func (d *demand[P]) noteUse(order Order[P]) {
	k := d.use(order.Kind)
	if k.size == 0 && k.example == nil {
		k.example = order.Example
	}
	c := &customer[P]{kind: k}
	for _, known := range k.customers {
		if known.order.Key == order.Key && known.order.Caller == order.Caller {
			c = known
		}
	}
	c.order = order // It has the caller's present rights.
	c.uses = append(c.uses[max(len(c.uses)+1-maxUses, 0):], time.Now())
	c.noteSuccess()
	k.customers = moveToFront(k.customers, c)
	k.customers = k.customers[:min(len(k.customers), maxCustomers)]
}

// examples returns the directories that wait to be measured.
func (d *demand[P]) examples() map[*kind[P]]workspace.Dir {
	examples := map[*kind[P]]workspace.Dir{}
	for _, k := range d.kinds {
		if k.example != nil {
			examples[k] = *k.example
		}
	}
	return examples
}

func moveToFront[T comparable](list []T, item T) []T {
	return slices.Insert(without(list, item), 0, item)
}

// expire forgets the jobs from before a time. Empty folders are always in demand.
func (d *demand[P]) expire(before time.Time) {
	var kept []*kind[P]
	for _, k := range d.kinds {
		for _, c := range k.customers {
			c.uses = slices.DeleteFunc(c.uses, before.After)
		}
		k.customers = slices.DeleteFunc(k.customers, func(c *customer[P]) bool { return c.wanted() == 0 })
		if k.standing != nil || len(k.customers) > 0 && len(kept) < maxKinds {
			kept = append(kept, k)
		}
	}
	d.kinds = kept
}

// budget is what all spares together may take.
type budget struct {
	// count and maxOfKind do not bind the kinds that have a standing order.
	count     int
	maxOfKind int
	clis      int
	bytes     int64
}

// share returns a customer for each spare that is to be kept, the most needed first.
// The kinds take turns, and so do the customers of a kind.
func (d *demand[P]) share(left budget) []*customer[P] {
	var shares []*customer[P]
	given := map[*customer[P]]int{}
	for round := 0; ; round++ {
		before := len(shares)
		for _, k := range d.kinds {
			c := k.next(given)
			if c == nil || !left.take(k.size, round, c.order.Limit, k.standing != nil) {
				continue
			}
			shares = append(shares, c)
			given[c]++
		}
		if len(shares) == before {
			return shares
		}
	}
}

// take reports whether there is room for one more spare of a kind that has some already, and deducts it if so.
func (b *budget) take(size int64, has int, limit *int, isStanding bool) bool {
	if limit == nil {
		limit = &b.maxOfKind
	}
	if has >= *limit || b.clis <= 0 || size > b.bytes || b.count <= 0 && !isStanding {
		return false
	}
	b.clis--
	b.bytes -= size
	if !isStanding {
		b.count--
	}
	return true
}

// next returns the customer who has been given the fewest spares and wants more, or else the standing one, or nil.
func (k *kind[P]) next(given map[*customer[P]]int) *customer[P] {
	var neediest *customer[P]
	for _, c := range k.customers {
		if given[c] < c.wanted() && (neediest == nil || given[c] < given[neediest]) {
			neediest = c
		}
	}
	if neediest == nil {
		return k.standing
	}
	return neediest
}
