package controlplane

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
)

const defaultPageSize = 100

func pageSize(asked int32) int { return int(cmp.Or(asked, defaultPageSize)) }

// pageToken returns where a listing goes on, as text that means nothing to its caller.
func pageToken(place any) string {
	encoded, _ := json.Marshal(place) // places are numbers and strings
	return base64.RawURLEncoding.EncodeToString(encoded)
}

// readPageToken fills in place, unless token is empty.
func readPageToken(token string, place any) error {
	if token == "" {
		return nil
	}
	if encoded, err := base64.RawURLEncoding.DecodeString(token); err != nil || json.Unmarshal(encoded, place) != nil {
		return invalidArgument("pageToken: it did not come from this listing")
	}
	return nil
}
