// Package postgres runs throw-away PostgreSQL servers on loopback, for tests, the
// fault suite and benchmarks.
package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5"
)

// ErrNotInstalled is returned by Start on a machine without PostgreSQL's programs.
var ErrNotInstalled = errors.New("PostgreSQL is not installed (on Debian: apt-get install postgresql)")

// A Server is one PostgreSQL cluster. It is deleted by Close, or when this process ends.
type Server struct {
	// Address is its host and port, which stay the same when it restarts.
	Address string
	// Password is that of the superuser, waybill.
	Password string
	// Dir holds its data and its log.
	Dir string

	programs string
	user     account
	janitor  *exec.Cmd
	// lifeline is the janitor's input. It cleans up when that is closed.
	lifeline io.Closer
}

// Start makes and starts a server in a new folder under parent, or if that is empty
// under the temporary folder. Each setting is a line for postgresql.conf. PostgreSQL
// refuses to run as root, so root runs it as another user, who must be able to enter parent.
func Start(parent string, settings ...string) (_ *Server, err error) {
	s := &Server{Password: rand.Text()}
	if s.programs, err = findPrograms(); err != nil {
		return nil, err
	}
	if s.user, err = findAccount(); err != nil {
		return nil, err
	}
	if s.Address, err = freeAddress(); err != nil {
		return nil, err
	}
	if s.Dir, err = os.MkdirTemp(parent, "waybill-postgres-"); err != nil {
		return nil, err
	}
	if err := errors.Join(s.user.own(s.Dir), s.startJanitor()); err != nil {
		return nil, errors.Join(err, os.RemoveAll(s.Dir))
	}
	if err = s.initialize(settings); err == nil {
		err = s.Start()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func findPrograms() (string, error) {
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		return filepath.Dir(found[len(found)-1]), nil
	}
	if found, err := exec.LookPath("initdb"); err == nil {
		return filepath.Dir(found), nil
	}
	return "", ErrNotInstalled
}

func freeAddress() (string, error) {
	port, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return port.Addr().String(), port.Close()
}

func (s *Server) startJanitor() (err error) {
	s.janitor = s.command("/bin/sh", "-c", `read _; "$1" stop -D data -m immediate; rm -rf "$PWD"/* && rmdir "$PWD"; true`, "janitor", filepath.Join(s.programs, "pg_ctl"))
	if s.lifeline, err = s.janitor.StdinPipe(); err != nil {
		return err
	}
	return s.janitor.Start()
}

func (s *Server) initialize(settings []string) error {
	passwordFile := filepath.Join(s.Dir, "password")
	if err := errors.Join(os.WriteFile(passwordFile, []byte(s.Password), 0o600), s.user.own(passwordFile)); err != nil {
		return err
	}
	// SCRAM would cost each of a test's many connections milliseconds.
	if err := s.run("initdb", "-D", "data", "-U", "waybill", "--pwfile", "password", "--auth", "md5", "--encoding", "UTF8", "--locale", "C", "--no-sync"); err != nil {
		return err
	}
	host, port, _ := net.SplitHostPort(s.Address)
	settings = append([]string{"listen_addresses = '" + host + "'", "port = " + port, "unix_socket_directories = ''", "max_connections = 400"}, settings...)
	return os.WriteFile(filepath.Join(s.Dir, "data", "postgresql.auto.conf"), []byte(strings.Join(settings, "\n")+"\n"), 0o600)
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	command := exec.Command(program, args...)
	command.Dir, command.SysProcAttr = s.Dir, s.user.attributes()
	return command
}

func (s *Server) run(program string, args ...string) error {
	if output, err := s.command(filepath.Join(s.programs, program), args...).CombinedOutput(); err != nil {
		log, _ := os.ReadFile(filepath.Join(s.Dir, "log"))
		return fmt.Errorf("%s: %w\n%s%s", program, err, output, log)
	}
	return nil
}

// Start starts a server that was stopped, and waits until it takes connections.
func (s *Server) Start() error { return s.run("pg_ctl", "start", "-D", "data", "-l", "log") }

// PID returns the id of the running server's first process, which is the parent of its others.
func (s *Server) PID() (pid int, err error) {
	text, err := os.ReadFile(filepath.Join(s.Dir, "data", "postmaster.pid"))
	if err == nil {
		_, err = fmt.Sscan(string(text), &pid)
	}
	return pid, err
}

// Stop ends every session and shuts the server down cleanly.
func (s *Server) Stop() error { return s.run("pg_ctl", "stop", "-D", "data", "-m", "fast") }

// Crash stops the server at once, so that its next start recovers from the write-ahead log.
func (s *Server) Crash() error { return s.run("pg_ctl", "stop", "-D", "data", "-m", "immediate") }

// Restart is Stop and then Start.
func (s *Server) Restart() error {
	if err := s.Stop(); err != nil {
		return err
	}
	return s.Start()
}

// Close stops the server and deletes its files.
func (s *Server) Close() error {
	return errors.Join(s.lifeline.Close(), s.janitor.Wait(), os.RemoveAll(s.Dir))
}

// NewDatabase makes an empty database and returns its URL.
func (s *Server) NewDatabase(ctx context.Context) (string, error) {
	name := "waybill_" + strings.ToLower(rand.Text()[:10])
	conn, err := pgx.Connect(ctx, s.url("postgres"))
	if err != nil {
		return "", err
	}
	_, err = conn.Exec(ctx, "CREATE DATABASE "+name)
	return s.url(name), errors.Join(err, conn.Close(ctx))
}

func (s *Server) url(database string) string {
	return fmt.Sprintf("postgres://waybill:%s@%s/%s?sslmode=disable", s.Password, s.Address, database)
}
