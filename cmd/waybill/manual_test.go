package main

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-gateway/waybill/controlplane/catalog"
	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
	"github.com/waybill-gateway/waybill/internal/manifest"
	"github.com/waybill-gateway/waybill/internal/resource"
)

var (
	repository = os.DirFS("../..")

	fence      = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")
	codeSpan   = regexp.MustCompile("`([^`]+)`")
	link       = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading    = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInSlug  = regexp.MustCompile(`[^\pL\pN _-]`)
	prompt     = regexp.MustCompile(`(?m)^\$ ((?:.*\\\n)*.*)`)
	firstField = regexp.MustCompile(`(?m)^(\w+:|- )`)
)

// A document is a Markdown file, split into its fenced blocks and the rest.
type document struct {
	path, prose string
	blocks      []block
}

type block struct{ place, language, text string }

func readPage(name string) (document, error) {
	data, err := fs.ReadFile(repository, name)
	text := string(data)
	p := document{path: name, prose: fence.ReplaceAllString(text, "")}
	for _, at := range fence.FindAllStringSubmatchIndex(text, -1) {
		place := fmt.Sprintf("%s:%d", name, 1+strings.Count(text[:at[0]], "\n"))
		p.blocks = append(p.blocks, block{place, text[at[2]:at[3]], text[at[4]:at[5]]})
	}
	return p, err
}

func manual(t *testing.T) (pages []document) {
	for _, pattern := range []string{"README.md", "CHANGELOG.md", "docs/*.md", "sdk/*/README.md", "examples/*/README.md"} {
		names, err := fs.Glob(repository, pattern)
		if len(names) == 0 {
			t.Fatalf("no %s: %v", pattern, err)
		}
		for _, name := range names {
			p, err := readPage(name)
			if err != nil {
				t.Fatal(err)
			}
			pages = append(pages, p)
		}
	}
	return pages
}

// matches returns the first group of each match.
func matches(pattern *regexp.Regexp, text string) (found []string) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func TestTheManualsBlocksAreValid(t *testing.T) {
	for _, p := range manual(t) {
		for _, b := range p.blocks {
			switch b.language {
			case "sh":
				checkScript(t, b.place, b.text)
			case "console":
				checkScript(t, b.place, strings.Join(matches(prompt, b.text), "\n"))
			case "yaml":
				if err := checkYAML(b.text); err != nil {
					t.Errorf("%s: %v", b.place, err)
				}
			case "json":
				if !json.Valid([]byte(b.text)) {
					t.Errorf("%s: not JSON", b.place)
				}
			case "":
				t.Errorf("%s: name the block's language, so that it is checked", b.place)
			}
		}
	}
}

// surroundings are the resources that an example may refer to without showing them.
const surroundings = `
- {kind: IdentityProvider, name: corp, issuer: "https://login.example.com", audiences: [waybill], subjects: ["*"], principalKind: person, groupsClaim: groups}
- {kind: IdentityProvider, name: cluster, issuer: "https://cluster.example.com", audiences: [waybill], subjects: ["*"], principalKind: agent}
- {kind: Bridge, name: ops, gateway: default, agentHost: "https://agents.example.com"}
- {kind: McpServer, name: tickets, gateway: default, url: "https://tickets.example.com/mcp"}
- {kind: McpServer, name: billing, gateway: default, url: "https://billing.example.com/mcp"}
`

// completions make a resource of an example that shows one field of it.
var completions = map[string]string{
	"agents:":     "kind: Bridge\nname: ops\ngateway: default\nagentHost: https://agents.example.com\n",
	"credential:": "kind: McpServer\nname: tickets\ngateway: default\nurl: https://tickets.example.com/mcp\n",
	"facts:":      "kind: McpServer\nname: tickets\ngateway: default\nurl: https://tickets.example.com/mcp\n",
	"login:":      "kind: IdentityProvider\nname: corp\nissuer: https://login.example.com\naudiences: [waybill]\nsubjects: [dana]\nprincipalKind: person\n",
}

// checkYAML holds a list to the form of cases, and anything else to what apply accepts.
func checkYAML(text string) error {
	first := firstField.FindString(text)
	if first == "- " {
		_, err := manifest.ReadCases("the block", strings.NewReader(text))
		return err
	}
	shown, err := manifest.Parse("the block", []byte(completions[first]+text))
	if err != nil {
		return err
	}
	others, err := manifest.Parse("its surroundings", []byte(surroundings))
	if err != nil {
		return err
	}
	resources := manifest.Resources(shown)
	for _, other := range manifest.Resources(others) {
		if !slices.ContainsFunc(resources, func(r *waybillv1.Resource) bool { return resource.Ref(r) == resource.Ref(other) }) {
			resources = append(resources, other)
		}
	}
	_, err = catalog.Check(resources)
	return err
}

// A sentence may leave out arguments and values, so only the names are checked.
func TestTheManualsProseNamesRealCommands(t *testing.T) {
	for _, p := range manual(t) {
		for _, span := range matches(codeSpan, p.prose) {
			words := strings.Fields(span)
			if len(words) < 2 || words[0] != "waybill" || words[1] == "COMMAND" {
				continue
			}
			command, rest, _ := newRootCommand().Find(words[1:])
			command.InitDefaultHelpFlag()
			command.InitDefaultVersionFlag()
			for _, word := range rest {
				name, isFlag := strings.CutPrefix(word, "--")
				if isFlag && command.Flag(name) == nil || !isFlag && command.HasSubCommands() {
					t.Errorf("%s: `%s`: %s has no %s", p.path, span, command.CommandPath(), word)
				}
			}
		}
	}
}

func TestTheManualsLinksResolve(t *testing.T) {
	for _, p := range manual(t) {
		for _, target := range matches(link, codeSpan.ReplaceAllString(p.prose, "")) {
			if err := follow(p.path, target); err != nil {
				t.Errorf("%s: %s: %v", p.path, target, err)
			}
		}
	}
}

func follow(from, target string) error {
	address, err := url.Parse(target)
	if err != nil || address.IsAbs() {
		return err
	}
	if address.Path != "" {
		from = path.Join(path.Dir(from), address.Path)
	}
	if address.Fragment == "" {
		_, err := fs.Stat(repository, from)
		return err
	}
	p, err := readPage(from)
	if err != nil {
		return err
	}
	for _, title := range matches(heading, p.prose) {
		if strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(title), ""), " ", "-") == address.Fragment {
			return nil
		}
	}
	return fmt.Errorf("%s has no such heading", from)
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	pages := manual(t)
	for _, p := range pages {
		if path.Dir(p.path) == "docs" && !slices.Contains(matches(link, pages[0].prose), p.path) {
			t.Errorf("README.md has no link to %s", p.path)
		}
	}
}
