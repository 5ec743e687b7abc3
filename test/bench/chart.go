package main

import (
	"bytes"
	"fmt"
	"os"
)

// writeChart draws each proxy's CPU per call in one scenario, as SVG that reads
// on light and dark pages.
func writeChart(path string, r result) error {
	const labelWidth, barsWidth, rowHeight, top = 80, 420, 32, 36
	var longest float64
	for _, s := range r.series {
		longest = max(longest, s.median(proxyMicros)+s.median(controllerMicros))
	}
	var svg bytes.Buffer
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="720" height="%d" font-family="sans-serif" font-size="14" fill="#768390">
<text y="16">CPU microseconds for each call; shorter is better</text>
`, top+rowHeight*len(r.series))
	for i, s := range r.series {
		own, controller := s.median(proxyMicros), s.median(controllerMicros)
		y, colour, figure := top+i*rowHeight, "#768390", fmt.Sprintf("%.0f", own)
		ownEnd, end := labelWidth+own/longest*barsWidth, labelWidth+(own+controller)/longest*barsWidth
		if controller > 0 {
			colour, figure = "#2f6feb", fmt.Sprintf("%.0f replica + %.0f controller", own, controller)
			fmt.Fprintf(&svg, `<rect x="%.0f" y="%d" width="%.0f" height="22" fill="#9dbcf5"/>`, ownEnd, y, end-ownEnd)
		}
		fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.0f" height="22" fill="%s"/>`, labelWidth, y, ownEnd-labelWidth, colour)
		fmt.Fprintf(&svg, "<text y=\"%d\">%s</text><text x=\"%.0f\" y=\"%[1]d\">%[4]s</text>\n", y+16, s.proxy, end+8, figure)
	}
	svg.WriteString("</svg>\n")
	return os.WriteFile(path, svg.Bytes(), 0o644)
}
