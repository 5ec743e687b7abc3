package console

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/termtext"
)

// The drawing's measures, in pixels.
const (
	nodeWidth, nodeHeight = 176, 46
	columnGap, rowGap     = 124, 22
	margin                = 12
	nameLength            = 22 // characters
)

// A drawing lays calls out from left to right, each callee in a column after its callers.
type drawing struct {
	Width, Height         int
	NodeWidth, NodeHeight int
	Nodes                 []*node
	Arrows                []*arrow

	byKey map[nodeKey]*node
}

type nodeKey struct {
	kind, place, name string
	// again marks the second drawing of an agent, for a call that would close a circle.
	again bool
}

// A node is a caller or a target. One with no name only keeps a lane free for an arrow.
type node struct {
	Name, Kind, Link string
	X, Y             int

	column  int
	callers []*node
	out, in []*arrow
}

type arrow struct {
	edge
	Path           string
	LabelX, LabelY int
	LabelWidth     int
	Label          string

	// through has its caller, its lanes and its target.
	through []*node
}

func draw(edges []edge, s *search) *drawing {
	d := &drawing{NodeWidth: nodeWidth, NodeHeight: nodeHeight, byKey: map[nodeKey]*node{}}
	for _, e := range edges {
		from := d.caller(e.Edge, s)
		to := d.target(e.GetTarget(), false, s)
		if from.follows(to) {
			to = d.target(e.GetTarget(), true, s)
		}
		a := &arrow{edge: e, through: []*node{from, to}}
		d.Arrows, from.out, to.in, to.callers = append(d.Arrows, a), append(from.out, a), append(to.in, a), append(to.callers, from)
	}
	d.place(d.columns())
	for _, a := range d.Arrows {
		a.route()
	}
	return d
}

func (d *drawing) caller(e *waybillv1.Edge, s *search) *node {
	if bridge, name, delegated := strings.Cut(e.GetAgent(), "/"); delegated {
		return d.target(&waybillv1.Target{AccessType: policy.AccessAgent, Bridge: bridge, Name: name}, false, s)
	}
	actor := e.GetActor()
	return d.node(nodeKey{place: actor.GetIssuer(), name: actor.GetSubject()},
		node{Name: principalText(actor), Kind: "caller", Link: s.Link("map", "involving", actor.GetSubject())})
}

func (d *drawing) target(t *waybillv1.Target, again bool, s *search) *node {
	place := cmp.Or(t.GetBridge(), t.GetServer())
	n := node{Name: cmp.Or(t.GetName(), place, "unknown"), Kind: targetKind(t), Link: s.Link("map", "target", targetText(t))}
	if t.GetName() != "" {
		n.Kind += " · " + place
	}
	return d.node(nodeKey{t.GetAccessType(), place, t.GetName(), again}, n)
}

func (d *drawing) node(key nodeKey, n node) *node {
	if d.byKey[key] == nil {
		d.byKey[key], d.Nodes = &n, append(d.Nodes, &n)
	}
	return d.byKey[key]
}

// follows reports whether calls lead from another node to this one, or it is that one.
func (n *node) follows(other *node) bool {
	return n == other || slices.ContainsFunc(n.callers, func(caller *node) bool { return caller.follows(other) })
}

func (n *node) depth() (depth int) {
	for _, caller := range n.callers {
		depth = max(depth, caller.depth()+1)
	}
	return depth
}

// columns sorts the nodes into columns, with a lane in each that an arrow crosses.
func (d *drawing) columns() (columns [][]*node) {
	for _, n := range d.Nodes {
		for n.column = n.depth(); len(columns) <= n.column; {
			columns = append(columns, nil)
		}
		columns[n.column] = append(columns[n.column], n)
	}
	for _, a := range d.Arrows {
		from, to := a.through[0], a.through[1]
		for column := from.column + 1; column < to.column; column++ {
			lane := &node{callers: []*node{a.through[len(a.through)-2]}}
			a.through, columns[column] = slices.Insert(a.through, len(a.through)-1, lane), append(columns[column], lane)
		}
	}
	return columns
}

// place stacks each column in the order of its callers, so that few arrows cross.
func (d *drawing) place(columns [][]*node) {
	height := func(column []*node) (sum int) {
		for _, n := range column {
			sum += n.height() + rowGap
		}
		return sum - rowGap
	}
	for _, column := range columns {
		d.Height = max(d.Height, height(column)+2*margin)
	}
	d.Width = len(columns)*(nodeWidth+columnGap) - columnGap + 2*margin
	for i, column := range columns {
		slices.SortStableFunc(column, func(a, b *node) int { return cmp.Or(cmp.Compare(a.pull(), b.pull()), cmp.Compare(a.Name, b.Name)) })
		y := (d.Height - height(column)) / 2
		for _, n := range column {
			n.X, n.Y = margin+i*(nodeWidth+columnGap), y
			y += n.height() + rowGap
		}
	}
}

func (n *node) height() int { return min(len(n.Name), 1) * nodeHeight }

// pull is the mean height of a node's callers.
func (n *node) pull() (y int) {
	for _, caller := range n.callers {
		y += (caller.Y + caller.height()/2) / len(n.callers)
	}
	return y
}

// port returns where an arrow meets a node's side. Those on one side are spread
// in the order of the nodes that they come from or go to, which far gives.
func (n *node) port(a *arrow, side []*arrow, far func(*arrow) *node) int {
	slices.SortStableFunc(side, func(a, b *arrow) int { return cmp.Compare(far(a).Y, far(b).Y) })
	return n.Y + n.height()*(slices.Index(side, a)+1)/(len(side)+1)
}

func (a *arrow) route() {
	from, to := a.through[0], a.through[len(a.through)-1]
	y := from.port(a, from.out, func(a *arrow) *node { return a.through[1] })
	a.Path = fmt.Sprintf("M%d %d", from.X+nodeWidth, y)
	for _, n := range a.through[1:] {
		next, end := n.Y, n.X+nodeWidth
		if n == to {
			next, end = to.port(a, to.in, func(a *arrow) *node { return a.through[len(a.through)-2] }), n.X-2
		}
		middle := n.X - columnGap/2
		a.Path += fmt.Sprintf(" C%d %d %[1]d %[3]d %d %[3]d H%[5]d", middle, y, next, n.X-10, end)
		// A little off the middle, where two arrows that cross would meet.
		a.LabelX, a.LabelY, y = middle-6, y+(next-y)*42/100, next
	}
	if a.Label = number(a.GetAllowed()); a.GetDenied() > 0 {
		a.Label = number(a.GetDenied()) + " denied"
	}
	a.LabelWidth = 14 + len(a.Label)*13/2
	a.LabelX -= a.LabelWidth / 2
}

// Short returns text as it fits in a node. The end of a long name is what tells it from others.
func (n *node) Short(text string) string {
	if characters := []rune(termtext.Line(text)); len(characters) > nameLength {
		return string(characters[:6]) + "…" + string(characters[len(characters)-nameLength+7:])
	}
	return text
}
