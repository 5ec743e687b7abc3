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
	// config is its template, and configFlag the flag that names the result.
	config, configFlag string
	// verifies says that it refuses a forged token.
	verifies bool
}

// yardstick is the peer that ratios are taken against.
const yardstick = "HAProxy"

var peers = []peer{
	{name: yardstick, program: "haproxy", config: "haproxy.cfg", configFlag: "-f", verifies: true},
	{name: "nginx", program: "nginx", config: "nginx.conf", configFlag: "-c"},
}

//go:embed haproxy.cfg nginx.conf
var configs embed.FS

func (s *stage) startPeers(gatewayURL string) error {
	if err := s.saveTokenKey(gatewayURL); err != nil {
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
		"Dir": s.dir, "Address": address, "Upstream": s.upstream.address,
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
	command := pinned(s.proxyCPU, p.program, p.configFlag, path)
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

// checkVerifies guards against a configuration that skips the work it is timed for.
func (s *stage) checkVerifies(address string) error {
	c, err := dial(address, &s.traffic)
	if err != nil {
		return err
	}
	defer c.close()
	one, other := s.tokens[0], s.tokens[1]
	response, err := c.send(context.Background(), one[:strings.LastIndex(one, ".")]+other[strings.LastIndex(other, "."):])
	if err != nil {
		return err
	}
	if response.Body.Close(); response.StatusCode != http.StatusUnauthorized {
		return fmt.Errorf("a token with another's signature got %s", response.Status)
	}
	return nil
}

// saveTokenKey writes the public key of the callers' tokens to gateway.pem.
func (s *stage) saveTokenKey(gatewayURL string) error {
	token, err := jose.ParseSignedCompact(s.tokens[0], []jose.SignatureAlgorithm{jose.ES256})
	if err != nil {
		return err
	}
	response, err := http.Get(gatewayURL + "/.well-known/jwks.json")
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
	der, err := x509.MarshalPKIXPublicKey(keys[0].Key)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(s.dir, "gateway.pem"), pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}), 0o600)
}
