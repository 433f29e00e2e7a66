package main

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"strings"
	"syscall"

	"tailrace/internal/fault"
	"tailrace/internal/status"
)

// otherOwner returns the user whose state is in a directory, unless that is this process's.
// A directory with none yet is its owner's to root, and anyone else's who may write to it.
func otherOwner(stateDir string) *user.User {
	info, err := os.Lstat(status.LockPath(stateDir))
	if err != nil && (os.Geteuid() == 0 || errors.Is(err, os.ErrPermission)) {
		info, err = os.Stat(stateDir)
	}
	if err != nil {
		return nil
	}
	stat, known := info.Sys().(*syscall.Stat_t)
	if !known || int(stat.Uid) == os.Geteuid() {
		return nil
	}
	uid := fmt.Sprint(stat.Uid)
	if owner, err := user.LookupId(uid); err == nil {
		return owner
	}
	return &user.User{Uid: uid, Gid: fmt.Sprint(stat.Gid), Username: "#" + uid, HomeDir: stateDir}
}

// requireOwner refuses a process that would leave files which the directory's daemon cannot open.
func requireOwner(stateDir string) error {
	if owner := otherOwner(stateDir); owner != nil {
		return fault.Setting("the state in %s belongs to the user %s: run the command with `sudo -u %[2]s`", stateDir, owner.Username)
	}
	return nil
}

// actAsOwner has root become that user instead, for good.
func actAsOwner(stateDir string) error {
	owner := otherOwner(stateDir)
	if owner == nil || os.Geteuid() != 0 {
		return requireOwner(stateDir)
	}
	uid, _ := strconv.Atoi(owner.Uid) // Ids are numbers on every system that has a root.
	gid, _ := strconv.Atoi(owner.Gid)
	groups := []int{gid}
	memberships, _ := owner.GroupIds() // A user with no entry has none.
	for _, id := range memberships {
		if group, err := strconv.Atoi(id); err == nil {
			groups = append(groups, group)
		}
	}
	err := errors.Join(syscall.Setgroups(groups), syscall.Setgid(gid), syscall.Setuid(uid), os.Setenv("HOME", owner.HomeDir), os.Setenv("USER", owner.Username))
	if err != nil {
		return fault.Setting("become the user %s, who owns the state in %s: %w", owner.Username, stateDir, err)
	}
	return nil
}

// withIdentity explains a denied permission to root, who was startedAs.
func withIdentity(err error, startedAs int) error {
	if os.Geteuid() == startedAs || !strings.Contains(err.Error(), os.ErrPermission.Error()) {
		return err
	}
	return fmt.Errorf("%w; the command ran as %s, who owns the state directory", err, os.Getenv("USER"))
}
