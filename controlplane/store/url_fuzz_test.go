package store

import (
	"strings"
	"testing"
)

func FuzzNoPartOfAPasswordBecomesWhatMayBePrinted(f *testing.F) {
	for _, seed := range []string{"", "%40", "%zz", "@", ":5432/", "/?host=", "#", " "} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, middle string) {
		config, err := parsePostgresURL("postgres://waybill:hunter" + middle + "hunter@db.example.com/log")
		if err != nil {
			if strings.Contains(err.Error(), "hunter") {
				t.Fatalf("the error quotes the password: %v", err)
			}
		} else if c := config.ConnConfig; c.User != "waybill" || c.Host != "db.example.com" || c.Database != "log" {
			t.Fatalf("%q moves the database to %s@%s/%s", middle, c.User, c.Host, c.Database)
		}
	})
}
