package tdstest

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
)

// The types of packet, from [MS-TDS] 2.2.3.1.1.
const (
	packetBatch       = 1
	packetRPC         = 3
	packetReply       = 4
	packetAttention   = 6
	packetBulk        = 7
	packetTransaction = 14
	packetLogin       = 16
	packetPrelogin    = 18

	headerSize = 8
)

type message struct {
	kind byte
	body cursor
	// interrupted ends when the client sends its next message or hangs up.
	interrupted context.Context
}

type session struct {
	server    *Server
	conn      net.Conn
	number    int
	isolation string
	// bulk is the INSERT BULK statement whose rows come next.
	bulk string
}

func (s *session) serve() {
	messages := make(chan message)
	go s.receive(messages)
	for m := range messages {
		reply := &Reply{conn: s.conn, ctx: m.interrupted, packet: make([]byte, 0, 2*packetSize)}
		err := s.answer(m, reply)
		if refusal := (Error{}); errors.As(err, &refusal) {
			reply.fail(refusal)
		} else if errors.Is(err, ErrDrop) {
			reply.send(reply.packet, false)
			break
		} else if err != nil && m.interrupted.Err() == nil && reply.err == nil {
			s.server.t.Errorf("tdstest: %v", err)
			reply.fail(Error{Number: 50000, Message: err.Error()})
		}
		reply.finish()
	}
	_ = s.conn.Close()
	for m := range messages {
		<-m.interrupted.Done()
	}
	_ = s.server.handler(&Request{Kind: Closed, Session: s.number}, nil)
}

// receive reads ahead, because an attention arrives while a handler is at work.
func (s *session) receive(messages chan<- message) {
	defer close(messages)
	in := bufio.NewReader(s.conn)
	interrupt := func() {}
	for {
		m, err := readMessage(in)
		interrupt()
		if err != nil {
			return
		}
		ctx, cancel := context.WithCancel(context.Background())
		m.interrupted, interrupt = ctx, cancel
		messages <- m
	}
}

func readMessage(in io.Reader) (m message, err error) {
	var header [headerSize]byte
	for header[1]&1 == 0 {
		if _, err = io.ReadFull(in, header[:]); err != nil {
			return m, err
		}
		start := len(m.body)
		m.body = append(m.body, make([]byte, binary.BigEndian.Uint16(header[2:])-headerSize)...)
		if _, err = io.ReadFull(in, m.body[start:]); err != nil {
			return m, err
		}
	}
	m.kind = header[0]
	return m, nil
}

var (
	describeStatement = regexp.MustCompile(`(?s)^select \* from (.*) SET FMTONLY OFF$`)
	bulkStatement     = regexp.MustCompile(`^INSERT BULK ((?:\[(?:[^\]]|\]\])*\]\.?)+) `)
)

func (s *session) answer(m message, reply *Reply) error {
	request := &Request{Session: s.number, Isolation: s.isolation}
	switch m.kind {
	case packetPrelogin:
		// One option, ENCRYPTION, whose value is "not supported".
		reply.packet, reply.ended = append(reply.packet, 1, 0, 6, 0, 1, 0xff, 2), true
		return nil
	case packetLogin:
		return login(m.body, reply)
	case packetAttention:
		reply.status = doneAttention
		return nil
	case packetTransaction:
		return s.transact(m.body.afterHeaders(), request, reply)
	case packetBulk:
		request.Kind, request.SQL, request.Table = Bulk, s.bulk, bulkStatement.FindStringSubmatch(s.bulk)[1]
		var err error
		if request.Columns, request.Rows, err = m.body.bulkRows(); err != nil {
			return err
		}
		if err = s.server.handler(request, reply); err == nil {
			reply.Affected(int64(len(request.Rows)))
		}
		return err
	case packetRPC:
		var err error
		if request.SQL, request.Args, err = m.body.afterHeaders().call(); err != nil {
			return err
		}
	case packetBatch:
		request.SQL = fromUTF16(*m.body.afterHeaders())
	default:
		return fmt.Errorf("unexpected packet of type %d", m.kind)
	}
	switch described := describeStatement.FindStringSubmatch(request.SQL); {
	case request.SQL == "SET FMTONLY ON" || request.SQL == "SET FMTONLY OFF":
		return nil
	case bulkStatement.MatchString(request.SQL):
		s.bulk = request.SQL
		return nil
	case described != nil:
		request.Kind, request.Table = Describe, described[1]
	default:
		s.server.locked(func() { s.server.statements[request.SQL] = true })
	}
	return s.server.handler(request, reply)
}

func login(body cursor, reply *Reply) error {
	field := body[44:]
	start, length := field.number(2), field.number(2)
	password := body[start : start+2*length]
	for i, b := range password {
		b ^= 0xa5
		password[i] = b<<4 | b>>4
	}
	if fromUTF16(password) != Password {
		return Error{Number: 18456, Message: "Login failed for user 'tester'."}
	}
	reply.token(tokenLoginAck, append(appendName([]byte{1, 0x74, 0, 0, 4}, "tdstest"), 16, 0, 0, 0))
	return nil
}

var isolations = []string{"DEFAULT", "READ UNCOMMITTED", "READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE", "SNAPSHOT"}

func (s *session) transact(body *cursor, request *Request, reply *Reply) error {
	const descriptor = "\x08tdstest!"
	var environment string
	switch operation := body.number(2); operation {
	case 5:
		request.Kind, request.Isolation, environment = Begin, isolations[body.number(1)], "\x08"+descriptor+"\x00"
	case 7:
		request.Kind, environment = Commit, "\x09\x00"+descriptor
	case 8:
		request.Kind, environment = Rollback, "\x0a\x00"+descriptor
	default:
		return fmt.Errorf("unexpected transaction request %d", operation)
	}
	s.isolation = ""
	if err := s.server.handler(request, reply); err != nil {
		return err
	}
	if request.Kind == Begin {
		s.isolation = request.Isolation
	}
	reply.token(tokenEnvironment, []byte(environment))
	return nil
}
