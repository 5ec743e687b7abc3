package store

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
)

// The collation makes text sort by its bytes, as it does in SQLite and in Go.
var postgresTypes = map[string]string{"INTEGER": "BIGINT", "TEXT": `TEXT COLLATE "C"`, "BLOB": "BYTEA", "STRICT": ""}

var (
	sqliteType = regexp.MustCompile(`\b(INTEGER|TEXT|BLOB|STRICT)\b`)
	// The schema has one form of trigger: it refuses a change, perhaps on a condition.
	sqliteTrigger = regexp.MustCompile(`CREATE TRIGGER (\w+) BEFORE (\w+) ON (\w+)\s+(?:WHEN ([^;]+?)\s+)?BEGIN SELECT RAISE\(ABORT, ('[^']*')\); END;`)
)

func (*postgresEngine) translate(migration string) string {
	migration = sqliteType.ReplaceAllStringFunc(migration, func(name string) string { return postgresTypes[name] })
	return sqliteTrigger.ReplaceAllStringFunc(migration, func(trigger string) string {
		parts := sqliteTrigger.FindStringSubmatch(trigger)
		name, event, table, condition, message := parts[1], parts[2], parts[3], parts[4], parts[5]
		translated := refusal(name, event+" ON "+table+" FOR EACH ROW", cmp.Or(condition, "true"), message)
		if event == "DELETE" {
			// TRUNCATE runs no row's triggers.
			translated += refusal(strings.TrimSuffix(name, "_delete")+"_truncate", "TRUNCATE ON "+table, "true", message)
		}
		return translated
	})
}

func refusal(name, event, condition, message string) string {
	return fmt.Sprintf(`
CREATE FUNCTION %[1]s() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF %[3]s THEN RAISE EXCEPTION %[4]s; END IF;
    IF TG_OP = 'DELETE' THEN RETURN OLD; END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER %[1]s BEFORE %[2]s EXECUTE FUNCTION %[1]s();`, name, event, condition, message)
}
