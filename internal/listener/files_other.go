//go:build !unix

package listener

import "math"

func maxFiles() int64 { return math.MaxInt32 }
