package store

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/waybill-gateway/waybill/test/must"
)

func TestAServerBeyondLoopbackIsVerifiedUnlessSaidOtherwise(t *testing.T) {
	for _, test := range []struct {
		location, variable string
		verified           bool
	}{
		{"db.example/waybill", "", true},
		{"db.example/waybill?", "", true},
		{"db.example/waybill?pool_max_conns=2&sslmode=", "", true},
		{"localhost,db.example/waybill", "", true},
		{"/waybill?host=db.example", "", true},
		{"db.example/waybill?sslmode=require", "", false},
		{"db.example/waybill", "disable", false},
		{"127.0.0.1/waybill", "", false},
		{"/waybill?host=/run/postgresql", "", false},
	} {
		t.Setenv("PGSSLMODE", test.variable)
		config := must.Get(parsePostgresURL("postgres://waybill@" + test.location)).ConnConfig
		for _, server := range append(config.Fallbacks, &pgconn.FallbackConfig{TLSConfig: config.TLSConfig}) {
			if verified := server.TLSConfig != nil && !server.TLSConfig.InsecureSkipVerify; verified != test.verified {
				t.Errorf("%+v: verified is %v", test, verified)
			}
		}
	}
}

func TestTheConnectTimeoutCoversTheSessionsSettings(t *testing.T) {
	t.Parallel()
	port := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	defer port.Close()
	stalled := make(chan struct{})
	go func() {
		conn := must.Get(port.Accept())
		defer conn.Close()
		server := pgproto3.NewBackend(conn, conn)
		must.Get(server.ReceiveStartupMessage())
		server.Send(&pgproto3.AuthenticationOk{})
		for {
			server.Send(&pgproto3.ReadyForQuery{TxStatus: 'I'})
			_ = server.Flush()
			message, _ := server.Receive()
			if query, ok := message.(*pgproto3.Query); !ok {
				return
			} else if query.String == sessionSettings {
				break
			}
			server.Send(&pgproto3.RowDescription{Fields: make([]pgproto3.FieldDescription, 1)})
			server.Send(&pgproto3.DataRow{Values: [][]byte{[]byte("off")}})
			server.Send(&pgproto3.CommandComplete{CommandTag: []byte("SHOW")})
		}
		close(stalled)
		_, _ = server.Receive()
	}()

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	_, err := openPostgres(ctx, "postgres://waybill@"+port.Addr().String()+"/waybill?sslmode=disable&connect_timeout=2")
	select {
	case <-stalled:
		if err == nil || ctx.Err() != nil {
			t.Errorf("it waited for as long as its caller: %v", err)
		}
	default:
		t.Errorf("the settings were never sent: %v", err)
	}
}
