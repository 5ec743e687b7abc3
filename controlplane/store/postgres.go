package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/waybill-gateway/waybill/internal/trust"
)

const (
	connectTimeout = 5 * time.Second
	// statementTimeout is when a connection that gives no answer is taken for dead.
	statementTimeout = 10 * time.Second
)

// sessionSettings override the server's, the database's and the role's. A commit
// must be on disk, and on any synchronous standby, before it is answered. Every
// query has an index, which a plan made while its table was small must not forget.
const sessionSettings = `SELECT set_config('synchronous_commit',
		CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, false);
	SET default_transaction_isolation = 'read committed';
	SET enable_seqscan = off;
	SET jit = off`

// IsPostgres reports whether a location is a PostgreSQL URL.
func IsPostgres(location string) bool {
	return strings.HasPrefix(location, "postgres://") || strings.HasPrefix(location, "postgresql://")
}

// Describe names a location without its password.
func Describe(location string) string {
	if !IsPostgres(location) {
		return location
	}
	config, err := parsePostgresURL(location)
	if err != nil {
		return "the PostgreSQL database"
	}
	return fmt.Sprintf("the PostgreSQL database %q at %s:%d", config.ConnConfig.Database, config.ConnConfig.Host, config.ConnConfig.Port)
}

// parsePostgresURL never passes on the parser's error, which may quote the password.
func parsePostgresURL(location string) (*pgxpool.Config, error) {
	// With one of these unescaped in a password, its parts would be read, and
	// later printed, as the host and the name.
	_, rest, _ := strings.Cut(location, "://")
	if credentials, _, found := strings.CutLast(rest, "@"); found && strings.ContainsAny(credentials, "/?#@") {
		return nil, errors.New("its URL is ambiguous: percent-encode any / ? # or @ in the password, and any @ after the host")
	}
	config, err := pgxpool.ParseConfig(location)
	if err == nil && needsVerifying(location, config) {
		separator := "?"
		if location = strings.TrimRight(location, "?&"); strings.Contains(location, "?") {
			separator = "&"
		}
		config, err = pgxpool.ParseConfig(location + separator + "sslmode=verify-full")
	}
	if err != nil {
		return nil, errors.New("its URL is not valid, or names a file that cannot be read: the form is postgres://USER:PASSWORD@HOST:PORT/NAME?sslmode=verify-full, percent-encoded")
	}
	return config, nil
}

var sslModeParameter = regexp.MustCompile(`[?&]ssl(mode)?=[^&]`)

// needsVerifying reports whether a connection would leave this machine with no sslmode
// chosen. pgx's default trusts any server, and falls back to plain text.
func needsVerifying(location string, config *pgxpool.Config) bool {
	remote := func(server *pgconn.FallbackConfig) bool {
		network, _ := pgconn.NetworkAddress(server.Host, server.Port)
		return network != "unix" && !trust.IsLoopback(server.Host)
	}
	return !sslModeParameter.MatchString(location) && os.Getenv("PGSSLMODE") == "" &&
		(remote(&pgconn.FallbackConfig{Host: config.ConnConfig.Host}) || slices.ContainsFunc(config.ConnConfig.Fallbacks, remote))
}

// prepareSession is pgx's ValidateConnect, because no time-out covers its AfterConnect.
func prepareSession(ctx context.Context, conn *pgconn.PgConn) error {
	// A standby would answer from the past.
	if err := pgconn.ValidateConnectTargetSessionAttrsReadWrite(ctx, conn); err != nil {
		return err
	}
	return conn.Exec(ctx, sessionSettings).Close()
}

// A postgresEngine is a database that any number of controllers share.
type postgresEngine struct {
	// pool is for readers, so that they cannot keep the writer from a connection.
	pool   *pgxpool.Pool
	config *pgx.ConnConfig
	// writer is nil or closed until the next transaction connects it.
	writer *pgx.Conn
	// setbacks counts the writers lost since the last commit. Each doubles the time that
	// another controller may stall for, or two slow ones would end each other's for ever.
	setbacks int
	// id tells this controller's notifications from the others'.
	id       string
	watchers sync.WaitGroup
}

func openPostgres(ctx context.Context, location string) (engine, error) {
	config, err := parsePostgresURL(location)
	if err != nil {
		return nil, err
	}
	if !strings.Contains(location, "pool_max_conns=") {
		config.MaxConns = maxReaders
	}
	conn := config.ConnConfig
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, connectTimeout)
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "waybill")
	conn.ValidateConnect = prepareSession
	pool, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	if err != nil {
		return nil, err
	}
	if err := pool.Ping(ctx); err != nil {
		if pool.Close(); needsVerifying(location, config) {
			err = fmt.Errorf("%w (beyond loopback the default is sslmode=verify-full; give a private CA as sslrootcert)", err)
		}
		return nil, err
	}
	return &postgresEngine{pool: pool, config: conn, id: rand.Text()}, nil
}

func (*postgresEngine) shared() bool { return true }

// query tries once more if its connection was lost, as all are when PostgreSQL restarts.
func (e *postgresEngine) query(ctx context.Context, query string, args, targets []any, visit func() bool) error {
	return bounded(ctx, func(ctx context.Context) error {
		visited := false
		err := postgresSession{e.pool}.query(ctx, query, args, targets, func() bool { visited = true; return visit() })
		if !lost(err) || visited || errors.Is(ctx.Err(), context.Canceled) {
			return err
		}
		e.pool.Reset()
		return postgresSession{e.pool}.query(ctx, query, args, targets, visit)
	})
}

func (e *postgresEngine) snapshot(ctx context.Context, read func(querier) error) error {
	return pgx.BeginTxFunc(ctx, e.pool, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0`); err != nil {
			return err
		}
		return read(postgresSession{tx})
	})
}

// close needs the context of every watch to have ended.
func (e *postgresEngine) close() error {
	e.watchers.Wait()
	if e.writer != nil {
		hangUp(e.writer)
	}
	e.pool.Close()
	return nil
}

func hangUp(conn *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = conn.Close(ctx)
}

// A postgresSession runs queries on a pool, a connection or a transaction.
type postgresSession struct {
	on interface {
		Query(context.Context, string, ...any) (pgx.Rows, error)
	}
}

func (s postgresSession) query(ctx context.Context, query string, args, targets []any, visit func() bool) error {
	rows, err := s.on.Query(ctx, query, searchable(args)...)
	if err != nil {
		return err
	}
	defer rows.Close()
	err = scan(rows, targets, visit)
	rows.Close()
	return cmp.Or(err, rows.Err())
}

// searchable puts NULL for text that PostgreSQL would refuse, so that looking for it finds nothing.
func searchable(args []any) []any {
	for i, arg := range args {
		if text, ok := arg.(string); ok && (!utf8.ValidString(text) || strings.Contains(text, "\x00")) {
			args = slices.Clone(args)
			args[i] = nil
		}
	}
	return args
}

// bounded gives an exchange with the server statementTimeout, and words its failure.
func bounded(ctx context.Context, exchange func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	switch err := exchange(limited); {
	case err != nil && ctx.Err() != nil:
		return ctx.Err()
	case lost(err):
		// The cause is not wrapped, or this time-out would pass for the caller's.
		return fmt.Errorf("%w: %s", ErrUnreachable, err.Error())
	default:
		return err
	}
}

// lost reports whether an error is of the connection, and not of one statement.
func lost(err error) bool {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.SeverityUnlocalized != "ERROR"
	}
	_, unscannable := errors.AsType[pgx.ScanArgError](err)
	return err != nil && !unscannable
}
