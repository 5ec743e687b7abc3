package manifest_test

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"go.yaml.in/yaml/v4"

	"github.com/waybill-gateway/waybill/internal/manifest"
	"github.com/waybill-gateway/waybill/test/must"
)

const schemaPath = "../../proto/resource.schema.json"

// validate holds each document in text to the schema, as an editor would.
func validate(text string) error {
	var schema jsonschema.Schema
	if err := json.Unmarshal(must.Get(os.ReadFile(schemaPath)), &schema); err != nil {
		return err
	}
	resolved := must.Get(schema.Resolve(nil))
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document any
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err := errors.Join(err, resolved.Validate(document)); err != nil {
			return err
		}
	}
}

func TestEveryExampleNamesTheSchemaAndFitsIt(t *testing.T) {
	reference := regexp.MustCompile(`^# yaml-language-server: \$schema=(.*)`)
	for _, path := range append(must.Get(filepath.Glob("../../examples/incident/*.yaml")), "../../examples/adk/resources.yaml") {
		text := regexp.MustCompile(`\$\{\w+Keys\}`).ReplaceAllString(string(must.Get(os.ReadFile(path))), "{keys: []}")
		if named := reference.FindStringSubmatch(text); named == nil || filepath.Join(filepath.Dir(path), named[1]) != filepath.Clean(schemaPath) {
			t.Errorf("%s does not name the schema", path)
		}
		for _, document := range must.Get(manifest.Parse(path, []byte(text))) {
			text += "---\n" + string(must.Get(manifest.YAML(document.Resource)))
		}
		if err := validate(text); err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestTheSchemaCatchesSlips(t *testing.T) {
	const policy = "{kind: Policy, name: p, version: '3', subject: {any: true}, actor: {any: true}, target: {accessType: tool}, skills: [a], effect: deny}"
	if err := validate(policy + "\n---\n---\n[" + policy + "]"); err != nil {
		t.Fatal(err)
	}
	for _, slip := range []struct{ right, wrong, want string }{
		{"skills", "skils", "skils"},
		{"{any: true}", "{anyone: true}", "anyone"},
		{"Policy", "policy", "enum"},
		{"deny", "forbid", "enum"},
		{"name: p, ", "", "required"},
		{"accessType: tool", "server: s", "accessType"},
		{"[a]", "[]", "minItems"},
	} {
		text := strings.Replace(policy, slip.right, slip.wrong, 1)
		for _, text := range []string{text, "[" + text + "]"} {
			if err := validate(text); err == nil || !strings.Contains(err.Error(), slip.want) {
				t.Errorf("%s: got %v, want %s", text, err, slip.want)
			}
		}
	}
}
