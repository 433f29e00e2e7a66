package rig

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"tailrace/internal/testdb"
)

// Service is a program that answers HTTP on loopback.
type Service struct {
	*Process
	// Address is HOST:PORT.
	Address string
}

// Restart starts the program again once it has ended, with its port and its files, and does not wait for it to answer.
func (s *Service) Restart() (err error) {
	<-s.done
	again := exec.Command(s.cmd.Path, s.cmd.Args[1:]...)
	again.Dir, again.Env = s.cmd.Dir, s.cmd.Env
	process, err := Start(again)
	if err == nil {
		s.Process = process
	}
	return err
}

func installed(path ...string) (string, error) {
	full := filepath.Join(append([]string{cmp.Or(os.Getenv("TAILRACE_TEST_SERVERS"), "/opt/tailrace-test")}, path...)...)
	if _, err := os.Stat(full); err != nil {
		return "", fmt.Errorf("%s is not installed; `scripts/install-tools test-programs` installs it", path[0])
	}
	return full, nil
}

// Call returns the body of an answer with status 200.
func (s *Service) Call(method, path, body string) (string, error) {
	request, err := http.NewRequest(method, "http://"+s.Address+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("status %d: %s", response.StatusCode, answer)
	}
	return string(answer), err
}

func startService(cmd *exec.Cmd, port int, ready func(*Service) error) (*Service, error) {
	process, err := Start(cmd)
	if err != nil {
		return nil, err
	}
	s := &Service{Process: process, Address: "127.0.0.1:" + strconv.Itoa(port)}
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(100 * time.Millisecond) {
		if err = ready(s); err == nil {
			return s, nil
		} else if !s.Running() || time.Now().After(deadline) {
			s.Kill()
			return nil, errors.Join(err, s.Wait())
		}
	}
}

//go:embed clickhouse.js
var clickHouseFront []byte

// StartClickHouse starts ClickHouse's engine, as the package chdb has it, with its files in dir.
func StartClickHouse(dir string) (*Service, error) {
	modules, err := installed("chdb", "node_modules")
	port, portErr := testdb.FreePort()
	front := filepath.Join(dir, "front.js")
	if err := errors.Join(err, portErr, os.WriteFile(front, clickHouseFront, 0o600)); err != nil {
		return nil, err
	}
	cmd := exec.Command("node", front, strconv.Itoa(port), dir)
	cmd.Env = append(cmd.Environ(), "NODE_PATH="+modules)
	return startService(cmd, port, func(s *Service) error {
		_, err := s.Call(http.MethodPost, "/", "SELECT 1")
		return err
	})
}

// The keys of [StartS3].
const (
	S3Key    = "tester"
	S3Secret = "tester-secret"
)

// StartS3 starts SeaweedFS with its files in dir, and returns once ready finds it so.
func StartS3(dir string, ready func(*Service) error) (*Service, error) {
	program, err := installed("seaweedfs", "bin", "weed")
	if err != nil {
		return nil, err
	}
	args := []string{
		"server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3", "-s3.port.iceberg=0",
		"-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=64", "-volume.max=20", "-volume.minFreeSpace=0",
	}
	var port int
	for _, flag := range []string{"master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc", "s3.port.grpc", "s3.port"} {
		if port, err = testdb.FreePort(); err != nil {
			return nil, err
		}
		args = append(args, fmt.Sprintf("-%s=%d", flag, port))
	}
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = dir, append(cmd.Environ(), "AWS_ACCESS_KEY_ID="+S3Key, "AWS_SECRET_ACCESS_KEY="+S3Secret)
	return startService(cmd, port, ready)
}
