package strictjson

import "bytes"

// MaxMembers is how many members an object may have, counting those that come before
// it in the objects around it. Looking for a duplicate key takes memory for each.
const MaxMembers = 1 << 17

// isTooWide counts members in text that is not yet known to be valid.
func isTooWide(data []byte) bool {
	if len(data) <= MaxMembers || bytes.Count(data, []byte(":")) <= MaxMembers {
		return false
	}
	var outer [MaxDepth]int
	depth, members, quoted := 0, 0, false
	for at := 0; at < len(data) && members <= MaxMembers; at++ {
		switch c := data[at]; {
		case c == '\\':
			at++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == ':':
			members++
		case c == '{':
			if depth++; depth <= MaxDepth {
				outer[depth-1] = members
			}
		case c == '}' && depth > 0:
			if depth--; depth < MaxDepth {
				members = outer[depth]
			}
		}
	}
	return members > MaxMembers
}
