// Package chart_test runs the real binary with the arguments, variables and Secrets
// that the Helm chart gives its pods. .ci/helm also installs the chart on an API server.
package chart_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/waybill-gateway/waybill/test/must"
	"github.com/waybill-gateway/waybill/test/postgres"
	"github.com/waybill-gateway/waybill/test/process"
)

// An object is what these tests read of any kind.
type object struct {
	Kind     string
	Metadata struct{ Name string }
	Data     map[string]string
	Spec     struct{ Template struct{ Spec podSpec } }
}

type podSpec struct {
	GraceSeconds int `yaml:"terminationGracePeriodSeconds"`
	HostAliases  []struct {
		IP        string
		Hostnames []string
	} `yaml:"hostAliases"`
	Containers []container
	Volumes    []struct {
		Name   string
		Secret struct {
			SecretName string `yaml:"secretName"`
			Items      []struct{ Key string }
		}
	}
}

type container struct {
	Args         []string
	Env          []struct{ Name, Value string }
	VolumeMounts []struct {
		Name      string
		MountPath string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
	Liveness  probe `yaml:"livenessProbe"`
	Readiness probe `yaml:"readinessProbe"`
}

type probe struct {
	Get struct{ Path, Scheme string } `yaml:"httpGet"`
}

func template(t *testing.T, args ...string) ([]byte, error) {
	if _, err := exec.LookPath("helm"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("helm is not installed")
	}
	return exec.Command("helm", append([]string{"template", "waybill", "../../examples/helm", "--namespace", "agents"}, args...)...).CombinedOutput()
}

// A release is the chart's objects, by kind and name.
type release map[string]object

func render(t *testing.T, values string) release {
	text, err := template(t, "--values", values)
	if err != nil {
		t.Fatalf("%v: %s", err, text)
	}
	objects := release{}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var o object
		err := decoder.Decode(&o)
		if errors.Is(err, io.EOF) {
			return objects
		}
		must.Succeed(t, err)
		objects[o.Kind+"/"+o.Metadata.Name] = o
	}
}

// A pod has its volumes under root, and listens on loopback.
type pod struct {
	container
	binary, root string
	env          map[string]string
}

var (
	absolutePath = regexp.MustCompile(`(^|=)/`)
	anyAddress   = regexp.MustCompile(`=:\d+$`)
)

func (r release) pod(t *testing.T, binary, workload string) *pod {
	spec := r[workload].Spec.Template.Spec
	p := &pod{container: spec.Containers[0], binary: binary, root: t.TempDir(), env: map[string]string{}}
	folders := map[string]string{}
	for _, mount := range p.VolumeMounts {
		folders[mount.Name] = filepath.Join(p.root, mount.MountPath)
		must.Succeed(t, os.MkdirAll(folders[mount.Name], 0o700))
	}
	for _, volume := range spec.Volumes {
		for key, value := range r["Secret/"+volume.Secret.SecretName].Data {
			if items := volume.Secret.Items; items == nil || slices.Contains(items, struct{ Key string }{key}) {
				data, err := base64.StdEncoding.DecodeString(value)
				must.Succeed(t, errors.Join(err, os.WriteFile(filepath.Join(folders[volume.Name], key), data, 0o440)))
			}
		}
	}
	for _, variable := range p.Env {
		p.env[variable.Name] = variable.Value
	}
	return p
}

func (p *pod) command(args ...string) *exec.Cmd {
	local := func(text string) string {
		return anyAddress.ReplaceAllString(absolutePath.ReplaceAllString(text, "${1}"+p.root+"/"), "=127.0.0.1:0")
	}
	command := process.Command(p.binary)
	for _, arg := range args {
		command.Args = append(command.Args, local(arg))
	}
	for name, value := range p.env {
		command.Env = append(command.Env, name+"="+local(value))
	}
	return command
}

func (p *pod) exec(t *testing.T, args ...string) string {
	t.Helper()
	output, err := p.command(args...).CombinedOutput()
	if err != nil {
		t.Fatalf("waybill %s: %v\n%s", args, err, output)
	}
	return string(output)
}

// start returns the pod's URL once its probes pass.
func (p *pod) start(t *testing.T, part string, client *http.Client) string {
	help := p.exec(t, p.Args[0], "--help") + p.exec(t, "get", "--help")
	for name := range p.env {
		if strings.HasPrefix(name, "WAYBILL_") && !strings.Contains(help, "[$"+name+"]") {
			t.Errorf("nothing in the %s reads %s", part, name)
		}
	}
	// Here it listens on loopback, where it would not insist on these.
	for _, arg := range p.Args {
		if prefix, _, listens := strings.Cut(arg, "listen="); listens && !regexp.MustCompile(prefix+"(tls-cert-file|behind-tls)").MatchString(strings.Join(p.Args, " ")) {
			t.Errorf("%s says nothing of TLS", arg)
		}
	}
	server, err := process.Start(p.command(p.Args...))
	must.Succeed(t, err)
	t.Cleanup(func() { _ = server.Stop(syscall.SIGKILL) })
	address, err := server.URL(part)
	must.Succeed(t, err)
	_, host, _ := strings.Cut(address, "://")
	for _, probe := range []probe{p.Liveness, p.Readiness} {
		must.Succeed(t, server.Await(probe.Get.Path, func() bool {
			reply, err := client.Get(probe.Get.Scheme + "://" + host + probe.Get.Path)
			return err == nil && reply.Body.Close() == nil && reply.StatusCode == http.StatusOK
		}))
	}
	return address
}

func TestPodsStartOnAFirstInstall(t *testing.T) {
	releases := map[string]release{"sqlite": render(t, "sqlite.yaml"), "postgres": render(t, "postgres.yaml")}
	binary, err := process.Build(t.TempDir())
	must.Succeed(t, err)
	for store, r := range releases {
		t.Run(store, func(t *testing.T) {
			controller, gateway := r.pod(t, binary, "StatefulSet/waybill-controller"), r.pod(t, binary, "Deployment/waybill-gateway")
			pair, err := tls.LoadX509KeyPair(controller.root+"/etc/waybill/tls/tls.crt", controller.root+"/etc/waybill/tls/tls.key")
			must.Succeed(t, err)
			urls := strings.Split(gateway.env["WAYBILL_CONTROLLER"], ",")
			for _, text := range urls {
				address, err := url.Parse(text)
				must.Succeed(t, err)
				must.Succeed(t, pair.Leaf.VerifyHostname(address.Hostname()))
				if name, _, _ := strings.Cut(address.Hostname(), "."); r["Service/"+name].Kind == "" {
					t.Errorf("no Service answers at %s", text)
				}
			}
			own := r["StatefulSet/waybill-controller"].Spec.Template.Spec.HostAliases[0]
			must.Succeed(t, pair.Leaf.VerifyHostname(own.Hostnames[0]))
			if named := controller.env["WAYBILL_CONTROLLER"]; named != "https://"+own.Hostnames[0]+":8420" || own.IP != "127.0.0.1" {
				t.Errorf("a command in a controller's pod calls %s, and its alias is %v", named, own)
			}
			for _, private := range []string{"secret/admin.token", "secret/encryption.key", "controller/tls.key"} {
				if _, err := os.Stat(gateway.root + "/etc/waybill/" + private); err == nil {
					t.Errorf("a replica can read %s", private)
				}
			}

			roots := x509.NewCertPool()
			roots.AddCert(pair.Leaf)
			client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
			var started []string
			var database string
			for range urls {
				controller = r.pod(t, binary, "StatefulSet/waybill-controller")
				if _, shared := controller.env["WAYBILL_DATABASE"]; shared {
					if database == "" {
						database = postgres.URL(t)
					}
					controller.env["WAYBILL_DATABASE"] = database
				}
				controller.env["WAYBILL_CONTROLLER"] = controller.start(t, "controller", client)
				started = append(started, controller.env["WAYBILL_CONTROLLER"])
			}
			gateway.env["WAYBILL_CONTROLLER"] = strings.Join(started, ",")
			gateway.start(t, "gateway", client)
			if listed := controller.exec(t, "get", "gateways"); !strings.Contains(listed, "https://gateway.example.com") {
				t.Errorf("the gateways are:\n%s", listed)
			}
			if found := gateway.exec(t, "doctor", "--strict"); strings.Count(found, "compiles") != len(urls) {
				t.Errorf("the doctor found:\n%s", found)
			}
		})
	}
}

func TestUnsafeValuesAreRefused(t *testing.T) {
	for setting, want := range map[string]string{
		"gateway.behindTls=false": "gateway.tlsSecret",
		"controller.replicas=2":   "need PostgreSQL",
		"gateway.url=":            "url",
		"image=":                  "image",
		"gateway.replica=2":       "replica",
	} {
		if output, err := template(t, "--values", "sqlite.yaml", "--set", setting); err == nil || !strings.Contains(string(output), want) {
			t.Errorf("%s: %v\n%.400s", setting, err, output)
		}
	}
}

func TestAnOptionalValueMayBeLeftBlank(t *testing.T) {
	for _, name := range []string{"podAnnotations", "nodeSelector", "tolerations", "resources", "extraArgs", "extraEnv", "extraVolumes", "extraVolumeMounts"} {
		if output, err := template(t, "--values", "sqlite.yaml", "--set", "gateway."+name+"=null,controller."+name+"=null"); err != nil {
			t.Errorf("%s: %v\n%.400s", name, err, output)
		}
	}
}

func TestAReplicaIsNotKilledWhileItDrains(t *testing.T) {
	spec := render(t, "postgres.yaml")["Deployment/waybill-gateway"].Spec.Template.Spec
	if args := spec.Containers[0].Args; !slices.Contains(args, "--drain-timeout=120s") || spec.GraceSeconds != 135 {
		t.Errorf("%d s are allowed for %s", spec.GraceSeconds, args)
	}
}

func TestTheConsolesURLReachesTheController(t *testing.T) {
	output, err := template(t, "--values", "sqlite.yaml", "--set", "controller.consoleUrl=https://console.example.com")
	if err != nil || !strings.Contains(string(output), `"--console-url=https://console.example.com"`) {
		t.Errorf("%v\n%s", err, output)
	}
}
