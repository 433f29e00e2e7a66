package client

import (
	"bytes"
	"io"
	"net"
	"strings"
	"testing"

	"tailrace/internal/fault"
	"tailrace/internal/testdb"
)

func at(url string) func() (string, error) { return func() (string, error) { return url, nil } }

func TestLogIn(t *testing.T) {
	for _, flavor := range testdb.MySQLFlavors() {
		db := flavor.Database(t)
		db.Run(t, "create user reader identified by 'secret'; grant select on "+db.Name+".* to reader")
		if _, err := Dial(t.Context(), at(db.As("reader", "wrong").URL())); !fault.IsSetting(err) {
			t.Errorf("%s: a wrong password gave %v", flavor, err)
		}
		for _, options := range []string{"?ssl-mode=DISABLED", ""} {
			conn, err := Dial(t.Context(), at(db.As("reader", "secret").URL()+options))
			if err != nil {
				t.Fatalf("%s%s: %v", flavor, options, err)
			}
			if conn.Close(); conn.Server.Database != db.Name {
				t.Errorf("%s: the database is %q", flavor, conn.Server.Database)
			}
		}
	}
}

func TestPasswordIsSentInClearOnlyIfAllowed(t *testing.T) {
	const greeting = "\x0a8.4.0\x00\x01\x00\x00\x0012345678\x00\x08\x82\x2d\x02\x00\x08\x00\x15" +
		"\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00123456789012\x00mysql_native_password\x00"
	packet := func(sequence byte, payload string) []byte {
		return append([]byte{byte(len(payload)), 0, 0, sequence}, payload...)
	}
	for _, options := range []string{"", "?enable-cleartext-plugin=true"} {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		heard := make(chan []byte, 2)
		go func() {
			for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
				_, _ = socket.Write(append(packet(0, greeting), packet(2, "\xfemysql_clear_password\x00")...))
				_ = socket.(*net.TCPConn).CloseWrite()
				all, _ := io.ReadAll(socket)
				_ = socket.Close()
				heard <- all
			}
		}()
		_, err = Dial(t.Context(), at("mysql://u:secret@"+listener.Addr().String()+"/d"+options))
		<-heard // The first attempt ends when it finds no TLS.
		sent, advised := bytes.Contains(<-heard, []byte("secret")), strings.Contains(err.Error(), "enable-cleartext-plugin")
		if _ = listener.Close(); sent != (options != "") || advised == sent {
			t.Errorf("with options %q: sent is %v, and the error %v", options, sent, err)
		}
	}
}
