package console

import (
	"cmp"
	"fmt"
	"image"
	"slices"
	"strings"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/policy"
	"github.com/waybill-gateway/waybill/internal/termtext"
)

// The drawing's measures, in pixels.
const (
	// A drawing spreads out to fullWidth, as far as the widest nodes and gaps allow.
	fullWidth                  = 1060
	narrowNode, wideNode       = 170, 280
	narrowGap, wideGap         = 120, 400
	nodeHeight, rowGap, margin = 46, 24, 12
	letterWidth, labelHeight   = 7, 18
)

// A drawing lays calls out from left to right, each callee in a column after its callers.
type drawing struct {
	Width, Height         int
	NodeWidth, NodeHeight int
	Nodes                 []*node
	Arrows                []*arrow

	gap   int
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
	Path string
	// Label is empty if there was no room for its box.
	Label string
	Box   image.Rectangle

	// through has its caller, its lanes and its target.
	through []*node
}

func draw(edges []edge, s *search) *drawing {
	d := &drawing{NodeHeight: nodeHeight, byKey: map[nodeKey]*node{}}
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
		d.route(a)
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
	count := max(len(columns), 2)
	d.NodeWidth = min(max((fullWidth+narrowGap)/count*3/5, narrowNode), wideNode)
	d.gap = min(max((fullWidth-count*d.NodeWidth)/(count-1), narrowGap), wideGap)
	d.Width = count*(d.NodeWidth+d.gap) - d.gap + 2*margin
	for i, column := range columns {
		slices.SortStableFunc(column, func(a, b *node) int { return cmp.Or(cmp.Compare(a.pull(), b.pull()), cmp.Compare(a.Name, b.Name)) })
		y := (d.Height - height(column)) / 2
		for _, n := range column {
			n.X, n.Y = margin+i*(d.NodeWidth+d.gap), y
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

func (d *drawing) route(a *arrow) {
	from, to := a.through[0], a.through[len(a.through)-1]
	start := image.Pt(from.X+d.NodeWidth, from.port(a, from.out, func(a *arrow) *node { return a.through[1] }))
	a.Path = fmt.Sprintf("M%d %d", start.X, start.Y)
	for _, lane := range a.through[1 : len(a.through)-1] {
		a.Path += curve(start, image.Pt(lane.X, lane.Y), lane.X+d.NodeWidth)
		start = image.Pt(lane.X+d.NodeWidth, lane.Y)
	}
	// It ends level, under its tip.
	end := image.Pt(to.X-10, to.port(a, to.in, func(a *arrow) *node { return a.through[len(a.through)-2] }))
	a.Path += curve(start, end, to.X-2)
	d.label(a, start, end)
}

// curve returns the part of a path that bends from one point to another, and runs on to x.
func curve(start, end image.Point, x int) string {
	middle := (start.X + end.X) / 2
	return fmt.Sprintf(" C%d %d %d %d %d %d H%d", middle, start.Y, middle, end.Y, end.X, end.Y, x)
}

// label puts an arrow's count at the first place along a curve where it hides no other.
func (d *drawing) label(a *arrow, start, end image.Point) {
	text := number(a.GetAllowed() + a.GetDenied())
	if a.GetDenied() > 0 && a.GetAllowed() > 0 {
		text = number(a.GetDenied()) + " of " + text
	}
	if a.GetDenied() > 0 {
		text += " denied"
	}
	half := image.Pt(len(text)*3+7, labelHeight/2)
	for _, t := range []float64{0.5, 0.7, 0.3, 0.82, 0.18} {
		x, y := t*(1.5-t*(1.5-t)), t*t*(3-2*t) // how far across and down the curve is at t
		centre := start.Add(image.Pt(int(x*float64(end.X-start.X)), int(y*float64(end.Y-start.Y))))
		box := image.Rectangle{Min: centre.Sub(half), Max: centre.Add(half)}
		if box.Min.X > start.X && box.Max.X < end.X && !slices.ContainsFunc(d.Arrows, func(other *arrow) bool { return other.Box.Overlaps(box.Inset(-2)) }) {
			a.Label, a.Box = text, box
			return
		}
	}
}

// Fit returns as much text as a node holds. The end of a long name is what tells it from others.
func (d *drawing) Fit(text string) string {
	room := (d.NodeWidth-2*margin)/letterWidth - 1
	if letters := []rune(termtext.Line(text)); len(letters) > room+1 {
		return string(letters[:room/3]) + "…" + string(letters[len(letters)-room+room/3:])
	}
	return text
}
