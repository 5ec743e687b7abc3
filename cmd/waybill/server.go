package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/waybill-gateway/waybill/internal/listener"
	"github.com/waybill-gateway/waybill/internal/termtext"
)

// listenFlags say where one part is served.
type listenFlags struct {
	listener.Config
	// part is "controller", "gateway" or "metrics", and prefix starts each flag's name.
	part, prefix string
}

func addListenFlags(command *cobra.Command, part, prefix, address string) *listenFlags {
	f, flags := &listenFlags{part: part, prefix: prefix}, command.Flags()
	flags.StringVar(&f.Address, prefix+"listen", address, "the "+part+"'s `HOST:PORT`; port 0 takes a free one")
	flags.StringVar(&f.CertFile, prefix+"tls-cert-file", "", "a PEM `FILE` with the "+part+"'s certificate chain")
	flags.StringVar(&f.KeyFile, prefix+"tls-key-file", "", "a PEM `FILE` with that certificate's key")
	flags.BoolVar(&f.BehindTLS, prefix+"behind-tls", false, "TLS ends in front of the "+part+", so it may serve plain HTTP beyond loopback")
	command.MarkFlagsRequiredTogether(prefix+"tls-cert-file", prefix+"tls-key-file")
	return f
}

func (f *listenFlags) listen() (*listener.Listener, error) {
	port, err := listener.Listen(f.Config)
	switch {
	case errors.Is(err, listener.ErrNeedsTLS):
		return nil, fmt.Errorf("%w: set --%stls-cert-file and --%[2]stls-key-file, or --%[2]sbehind-tls if a proxy in front ends TLS", err, f.prefix)
	case err != nil:
		return nil, fmt.Errorf("the %s cannot listen (see --%slisten): %w", f.part, f.prefix, err)
	}
	return port, nil
}

// announce prints the line that scripts read the address from.
func (f *listenFlags) announce(command *cobra.Command, port *listener.Listener) {
	fmt.Fprintf(command.OutOrStdout(), "%s listening on %s\n", f.part, port.URL())
}

// logFlags say how a server logs to standard error.
type logFlags struct{ level, format string }

func addLogFlags(command *cobra.Command) *logFlags {
	f := &logFlags{level: "info", format: "text"}
	choiceFlag(command, &f.level, "log-level", "", "the least `LEVEL` to log", "debug", "info", "warn", "error")
	choiceFlag(command, &f.format, "log-format", "", "the log's `FORMAT`", "text", "json")
	return f
}

// logger also keeps the process alive if whatever reads its output goes away. Go would
// end it at the next line, with calls in flight and nothing cleaned up.
func (f *logFlags) logger(command *cobra.Command) *slog.Logger {
	signal.Ignore(syscall.SIGPIPE)
	var level slog.Level
	_ = level.UnmarshalText([]byte(f.level))
	options := &slog.HandlerOptions{Level: level}
	if f.format == "json" {
		return slog.New(slog.NewJSONHandler(visibleJSON{command.ErrOrStderr()}, options))
	}
	return slog.New(slog.NewTextHandler(command.ErrOrStderr(), options))
}

// visibleJSON escapes what slog's JSON handler, unlike its text handler, lets through.
type visibleJSON struct{ out io.Writer }

func (v visibleJSON) Write(line []byte) (int, error) {
	_, err := v.out.Write(termtext.JSON(line))
	return len(line), err
}
