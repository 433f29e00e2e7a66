package testdb

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestCommitsSurviveStopAndCrash(t *testing.T) {
	for _, flavor := range slices.Concat(PostgresFlavors(), MySQLFlavors()) {
		t.Run(string(flavor), func(t *testing.T) {
			t.Parallel()
			server := flavor.Private(t)
			db := server.Database(t)
			db.Run(t, "CREATE TABLE t (n int); INSERT INTO t VALUES (1);")
			server.Stop()
			check(t, server.Start())
			db.Run(t, "INSERT INTO t VALUES (2);")
			server.Crash()
			check(t, server.Start())
			var sum int
			check(t, db.Open(t).QueryRow("SELECT sum(n) FROM t").Scan(&sum))
			if sum != 3 {
				t.Errorf("sum = %d, want 3", sum)
			}
			if db.Script("SELECT nothing FROM t; SELECT 1;") == nil {
				t.Error("a failing script reported no error")
			}
		})
	}
}

func TestServerGoesWithAKilledProcess(t *testing.T) {
	const victimMark = "TESTDB_VICTIM"
	if os.Getenv(victimMark) != "" {
		server := Postgres.Shared(t)
		fmt.Println(server.Address(), server.dir)
		time.Sleep(time.Minute)
		return
	}
	t.Parallel()
	victim := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	victim.Env = append(os.Environ(), victimMark+"=1")
	output, err := victim.StdoutPipe()
	check(t, err)
	check(t, victim.Start())
	line, err := bufio.NewReader(output).ReadString('\n')
	check(t, err)
	address, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
	_, err = os.Stat(dir)
	check(t, err)
	check(t, victim.Process.Kill())
	_ = victim.Wait()

	for deadline := time.Now().Add(time.Minute); err == nil; _, err = os.Stat(dir) {
		if time.Now().After(deadline) {
			t.Fatalf("%s is still there", dir)
		}
		time.Sleep(50 * time.Millisecond)
	}
	if conn, err := net.Dial("tcp", address); err == nil {
		_ = conn.Close()
		t.Error("the server still listens")
	}
}
