package policy

import (
	"slices"
	"strings"
)

// copiesPerPattern bounds the index. A policy is filed once for each combination
// of its patterns, until that would exceed this many copies for each pattern.
const copiesPerPattern = 8

// A node is part of a decision tree that finds the few policies that could match
// a call. It may offer one that does not, or offer one twice, but it misses none.
type node struct {
	// policies are all those of a leaf, or all those that a branch has filed.
	policies []*Policy
	*branch  // nil in a leaf
	// entries gather here until fill shares them out.
	entries []entry
}

// A branch files the policies that have a clause about one attribute by that
// clause's patterns.
type branch struct {
	attribute
	exact map[string]*node
	wild  map[ends]*node
	// shapes are the distinct lengths among the keys of wild.
	shapes []shape
	// restrictive are the denies and reviews, which an unknown value matches.
	restrictive []*Policy
	// rest holds the policies that were not filed, and is nil if there are none.
	rest *node
}

// The ends of a pattern are the text before its first `*` and after its last.
type ends struct{ prefix, suffix string }

type shape struct{ prefix, suffix int }

// An entry is a policy on its way down the tree.
type entry struct {
	policy *Policy
	next   int32 // the first clause that no branch above has looked at
	copies int32 // how many more times over it may be filed
}

func (e entry) clause() *clause {
	if int(e.next) == len(e.policy.clauses) {
		return nil
	}
	return &e.policy.clauses[e.next]
}

func newIndex(policies []*Policy) *node {
	entries := make([]entry, len(policies))
	for i, p := range policies {
		entries[i].policy = p
		for _, c := range p.clauses {
			entries[i].copies += int32(copiesPerPattern * len(c.patterns))
		}
	}
	root := &node{entries: entries}
	root.fill()
	return root
}

// fill makes n the root of a tree of its entries.
func (n *node) fill() {
	entries := n.entries
	n.entries = nil
	n.policies = make([]*Policy, 0, len(entries))
	by, found := firstAttribute(entries)
	if !found || len(entries) == 1 {
		for _, e := range entries {
			n.policies = append(n.policies, e.policy)
		}
		return
	}

	n.branch = &branch{attribute: by, exact: map[string]*node{}, wild: map[ends]*node{}}
	var children []*node
	var rest []entry
	for _, e := range entries {
		c := e.clause()
		if c == nil || c.attribute != by {
			rest = append(rest, e)
			continue
		}
		e.next++
		if len(c.patterns) > int(e.copies) {
			rest = append(rest, e)
			continue
		}
		e.copies /= int32(len(c.patterns))
		n.policies = append(n.policies, e.policy)
		if e.policy.effect != allow {
			n.restrictive = append(n.restrictive, e.policy)
		}
		for _, pattern := range c.patterns {
			child := n.child(pattern)
			if child.entries == nil {
				children = append(children, child)
			}
			if len(child.entries) == cap(child.entries) { // double, where append would creep
				child.entries = slices.Grow(child.entries, len(child.entries))
			}
			child.entries = append(child.entries, e)
		}
	}
	for _, child := range children {
		child.fill()
	}
	if len(rest) > 0 {
		n.rest = &node{entries: rest}
		n.rest.fill()
	}
}

// firstAttribute returns the earliest attribute that any entry has yet to test.
func firstAttribute(entries []entry) (first attribute, found bool) {
	for _, e := range entries {
		if c := e.clause(); c != nil && (!found || c.before(first)) {
			first, found = c.attribute, true
		}
	}
	return first, found
}

// child returns the node for a pattern, adding it if it is new.
func (b *branch) child(pattern string) *node {
	prefix, _, wild := strings.Cut(pattern, "*")
	if !wild {
		return nodeAt(b.exact, pattern)
	}
	suffix := pattern[strings.LastIndexByte(pattern, '*')+1:]
	if s := (shape{len(prefix), len(suffix)}); !slices.Contains(b.shapes, s) {
		b.shapes = append(b.shapes, s)
	}
	return nodeAt(b.wild, ends{prefix, suffix})
}

func nodeAt[K comparable](nodes map[K]*node, key K) *node {
	n := nodes[key]
	if n == nil {
		n = new(node)
		nodes[key] = n
	}
	return n
}

// search passes visit the policies that could apply to a call, a list at a time.
// It stops and returns false as soon as visit does. A nil node holds none.
func (n *node) search(call *Call, q Question, visit func([]*Policy) bool) bool {
	for ; n != nil; n = n.rest {
		if n.branch == nil {
			return visit(n.policies)
		}
		if !n.searchFiled(call, q, visit) {
			return false
		}
	}
	return true
}

func (n *node) searchFiled(call *Call, q Question, visit func([]*Policy) bool) bool {
	if !q.asks(n.field) || call.Partial.has(n.field) {
		return visit(n.policies)
	}
	var buffer [4]string
	values, known := n.values(call, buffer[:0])
	if !known {
		return visit(n.restrictive)
	}
	for _, value := range values {
		if !n.exact[value].search(call, q, visit) {
			return false
		}
		for _, s := range n.shapes {
			if s.prefix+s.suffix <= len(value) &&
				!n.wild[ends{value[:s.prefix], value[len(value)-s.suffix:]}].search(call, q, visit) {
				return false
			}
		}
	}
	return true
}
