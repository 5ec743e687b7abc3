package main

import (
	"cmp"
	"net"
	"net/url"
	"strings"
	"time"
)

// probeTimeout is how long a command gives one of several controllers to take a connection.
const probeTimeout = 2 * time.Second

// controllerURLs is a flag that takes base URLs, repeated or with commas between them.
type controllerURLs struct {
	list  []string
	given bool
}

func (c *controllerURLs) String() string { return strings.Join(c.list, ",") }
func (c *controllerURLs) Type() string   { return "string" }

func (c *controllerURLs) Set(text string) error {
	if !c.given {
		c.list, c.given = nil, true
	}
	for part := range strings.SplitSeq(text, ",") {
		base, err := baseURL(strings.TrimSpace(part))
		if err != nil {
			return err
		}
		c.list = append(c.list, base)
	}
	return nil
}

// reachable returns the first that takes a connection, or else the last. A command
// picks one before it calls, since a call that fails may still have had its effect.
func (c *controllerURLs) reachable() string {
	last := len(c.list) - 1
	for _, base := range c.list[:last] {
		address, _ := url.Parse(base) // Set has checked it
		if conn, err := net.DialTimeout("tcp", net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), address.Scheme)), probeTimeout); err == nil {
			_ = conn.Close()
			return base
		}
	}
	return c.list[last]
}
