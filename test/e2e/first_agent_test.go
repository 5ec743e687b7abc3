package e2e_test

import (
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/process"
)

// The page is followed to the letter, but for its ports.
func TestTheFirstAgentPageWorksWhenPasted(t *testing.T) {
	for _, program := range []string{"curl", "openssl", "python3"} {
		need(t, program)
	}
	m := newMachine(t)
	page, err := os.ReadFile("../../docs/first-agent.md")
	must.Succeed(t, err)
	server, agentAddress := m.serve(), stableAddress(t)
	_, agentPort, _ := net.SplitHostPort(agentAddress)
	text := strings.NewReplacer("http://127.0.0.1:8421", m.url(server, "gateway"), "9000", agentPort).Replace(string(page))
	blocks := map[string][]string{}
	for _, match := range regexp.MustCompile("(?s)```(\\w+)\n(.*?)```").FindAllStringSubmatch(text, -1) {
		blocks[match[1]] = append(blocks[match[1]], match[2])
	}
	servers, steps := blocks["sh"][:2], blocks["sh"][2:]
	contains(t, strings.Join(servers, ""), "waybill serve\npython3 agent.py\n")

	agent, err := process.Start(process.Command("python3", m.write("agent.py", blocks["python"][0])))
	must.Succeed(t, err)
	t.Cleanup(func() { _ = agent.Stop(syscall.SIGKILL) })
	must.Succeed(t, agent.Await("its port", func() bool {
		connection, err := net.Dial("tcp", agentAddress)
		return err == nil && connection.Close() == nil
	}))

	m.env = append(m.env, "PATH="+filepath.Dir(binary)+":"+os.Getenv("PATH"))
	output, err := m.command("sh", "-ec", strings.Join(steps, "")).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	contains(t, string(output), "no_matching_policy: ", `"role": "ROLE_AGENT", "parts": [{"text": "Hello"}]`, "dana-asks-echo  ok", "/console/", "go round the gateway")
	// The denied message is not among them.
	if calls := strings.Count(agent.Output(), `"POST `); calls != 2 {
		t.Errorf("the agent saw %d calls, and not one message and the doctor:\n%s", calls, agent.Output())
	}
}
