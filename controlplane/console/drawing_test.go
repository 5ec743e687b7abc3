package console

import (
	"image"
	"testing"

	"pgregory.net/rapid"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

// Agents call each other in circles, and themselves.
func TestAnyCallsAreDrawnLeftToRightWithNothingOverlapping(t *testing.T) {
	names := rapid.SampledFrom([]string{"a", "b", "c", "d", "e", "f"})
	calls := rapid.Custom(func(t *rapid.T) edge {
		e := &waybillv1.Edge{
			Actor: &waybillv1.Principal{Subject: names.Draw(t, "actor")}, Target: &waybillv1.Target{AccessType: "agent", Bridge: "ops", Name: names.Draw(t, "target")},
			Allowed: 1, Denied: rapid.Int64Range(0, 20).Draw(t, "denied"),
		}
		if rapid.Bool().Draw(t, "delegated") {
			e.Agent = "ops/" + e.GetActor().GetSubject()
		}
		return edge{Edge: e}
	})
	rapid.Check(t, func(t *rapid.T) {
		d := draw(rapid.SliceOfN(calls, 1, edgesDrawn).Draw(t, "calls"), new(search))
		var boxes []image.Rectangle
		for _, n := range d.Nodes {
			boxes = append(boxes, image.Rect(n.X, n.Y, n.X+d.NodeWidth, n.Y+d.NodeHeight))
		}
		for _, a := range d.Arrows {
			if from, to := a.through[0], a.through[len(a.through)-1]; from.X >= to.X || from.Name != a.GetActor().GetSubject() || to.Name != a.GetTarget().GetName() {
				t.Fatalf("%v runs from %+v to %+v", a.Edge, from, to)
			}
			boxes = append(boxes, a.Box)
		}
		for i, box := range boxes {
			for _, other := range boxes[:i] {
				if box.Overlaps(other) || !box.In(image.Rect(0, 0, d.Width, d.Height)) {
					t.Fatalf("%v overlaps %v, or is outside %d by %d", box, other, d.Width, d.Height)
				}
			}
		}
	})
}
