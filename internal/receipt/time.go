package receipt

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

// ParseTime reads one end of a search as people write it.
func ParseTime(text string, now time.Time) (time.Time, error) {
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		if days, err := strconv.ParseUint(number, 10, 16); err == nil {
			return now.UTC().AddDate(0, 0, -int(days)), nil
		}
	}
	if age, err := time.ParseDuration(text); err == nil && age >= 0 {
		return now.Add(-age), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if at, err := time.Parse(layout, text); err == nil {
			return at, nil
		}
	}
	return time.Time{}, errors.New("must be an age such as 7d or 90m, a date such as 2026-03-01, or a time such as 2026-03-01T09:30:00Z")
}
