package main

import (
	"bytes"
	"context"
	"crypto/x509"
	"embed"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"text/template"

	"github.com/go-jose/go-jose/v4"
)

// A peer is another proxy, which gets the same calls with the same tokens.
type peer struct {
	name, program string
	// config is its template, and flags end with the one that names the result.
	config, flags, versionFlag string
	// verifies says that it refuses a forged token.
	verifies bool
}

const grpcUnauthenticated = "16"

var peers = []peer{
	{name: "HAProxy", program: "haproxy", config: "haproxy.cfg", flags: "-f", versionFlag: "-v", verifies: true},
	{name: "Envoy", program: "envoy", config: "envoy.yaml", flags: "--concurrency 1 --disable-hot-restart -l warn -c", versionFlag: "--version", verifies: true},
	{name: "nginx", program: "nginx", config: "nginx.conf", flags: "-c", versionFlag: "-v"},
}

//go:embed haproxy.cfg envoy.yaml nginx.conf
var configs embed.FS

func (s *stage) startPeers() error {
	if err := s.saveTokenKey(); err != nil {
		return err
	}
	for _, p := range peers {
		if err := s.startPeer(p); err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
	}
	return nil
}

func (s *stage) startPeer(p peer) error {
	port, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	address, path := port.Addr().String(), filepath.Join(s.dir, p.config)
	var config bytes.Buffer
	err = template.Must(template.ParseFS(configs, p.config)).Execute(&config, map[string]any{
		"Dir": s.dir, "Address": address, "Upstream": s.upstream.address, "Certificate": s.certificate,
		"Port": portOf(address), "UpstreamPort": portOf(s.upstream.address),
		"GRPC": s.grpc, "Streams": len(s.events) > 1, "Method": s.method, "Path": s.path, "BodyBytes": len(s.body),
		"BufferBytes": max(16*kilobyte, 2*len(s.body)),
		"TempPaths":   []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"},
	})
	if err := errors.Join(err, port.Close(), os.WriteFile(path, config.Bytes(), 0o600)); err != nil {
		return err
	}
	// Its log goes straight to a file, as a pipe would tax the other core.
	log, err := os.Create(path + ".log")
	if err != nil {
		return err
	}
	defer log.Close()
	command := pinned(s.proxyCPU, p.program, append(strings.Fields(p.flags), path)...)
	command.Stdout = log
	started, err := s.launch(command)
	if err != nil {
		return err
	}
	s.proxies = append(s.proxies, proxy{name: p.name, address: address, process: started})
	err = started.Await("its port", func() bool {
		socket, err := net.Dial("tcp", address)
		return err == nil && socket.Close() == nil
	})
	if err != nil || !p.verifies {
		return err
	}
	return s.checkVerifies(address)
}

func portOf(address string) string { return address[strings.LastIndex(address, ":")+1:] }

// checkVerifies guards against a configuration that skips the work it is timed for.
func (s *stage) checkVerifies(address string) error {
	// A peer may hang up on a long body that it has refused.
	defer func(body []byte) { s.body = body }(s.body)
	s.body = s.body[:min(len(s.body), 2*kilobyte)]
	c, err := s.dial(address)
	if err != nil {
		return err
	}
	defer c.close()
	one, other := s.tokens[0], s.tokens[1]
	response, err := c.send(context.Background(), 0, one[:strings.LastIndex(one, ".")]+other[strings.LastIndex(other, "."):])
	if err != nil {
		return err
	}
	if response.Body.Close(); response.StatusCode != http.StatusUnauthorized && response.Header.Get("Grpc-Status") != grpcUnauthenticated {
		return fmt.Errorf("a token with another's signature got %s", response.Status)
	}
	return nil
}

// saveTokenKey writes the public key of the callers' tokens to gateway.pem and gateway.jwks.
func (s *stage) saveTokenKey() error {
	token, err := jose.ParseSignedCompact(s.tokens[0], []jose.SignatureAlgorithm{jose.ES256})
	if err != nil {
		return err
	}
	response, err := s.client.Get(s.gatewayURL + "/.well-known/jwks.json")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var published jose.JSONWebKeySet
	if err := json.NewDecoder(response.Body).Decode(&published); err != nil {
		return err
	}
	keys := published.Key(token.Signatures[0].Header.KeyID)
	if len(keys) == 0 {
		return errors.New("the gateway does not publish its tokens' key")
	}
	der, derErr := x509.MarshalPKIXPublicKey(keys[0].Key)
	jwks, jwksErr := json.Marshal(jose.JSONWebKeySet{Keys: keys})
	return errors.Join(derErr, jwksErr,
		os.WriteFile(filepath.Join(s.dir, "gateway.pem"), pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}), 0o600),
		os.WriteFile(filepath.Join(s.dir, "gateway.jwks"), jwks, 0o600))
}
