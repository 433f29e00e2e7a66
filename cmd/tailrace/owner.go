package main

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"regexp"
	"strconv"
	"syscall"

	"tailrace/internal/fault"
	"tailrace/internal/status"
	"tailrace/internal/systemd"
)

// otherOwner returns the ids of the user whose state is in a directory, unless that is this process's.
// A directory with none yet is its owner's to root, and anyone else's who may write to it.
func otherOwner(stateDir string) *syscall.Stat_t {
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
	return stat
}

func userOf(stat *syscall.Stat_t, stateDir string) *user.User {
	uid := fmt.Sprint(stat.Uid)
	if owner, err := user.LookupId(uid); err == nil {
		return owner
	}
	return &user.User{Uid: uid, Gid: fmt.Sprint(stat.Gid), Username: "#" + uid, HomeDir: stateDir}
}

// requireOwner refuses a process that would leave files which the directory's daemon cannot open.
func requireOwner(stateDir string) error {
	if ids := otherOwner(stateDir); ids != nil {
		return fault.Setting("the state in %s belongs to the user %s: run the command with `sudo -u %[2]s`", stateDir, userOf(ids, stateDir).Username)
	}
	return nil
}

// actAsOwner has root become that user instead, for good.
func actAsOwner(stateDir string) error {
	ids := otherOwner(stateDir)
	if ids == nil || os.Geteuid() != 0 {
		return requireOwner(stateDir)
	}
	// The first look-up of any user fixes for good whom the drivers take for the current one, and whose .pgpass they read.
	uid := int(ids.Uid)
	err := syscall.Setreuid(uid, -1)
	owner := userOf(ids, stateDir)
	gid, _ := strconv.Atoi(owner.Gid) // Ids are numbers on every system that has a root.
	groups := []int{gid}
	memberships, _ := owner.GroupIds() // A user with no entry has none.
	for _, id := range memberships {
		if group, err := strconv.Atoi(id); err == nil {
			groups = append(groups, group)
		}
	}
	err = errors.Join(err, syscall.Setgroups(groups), syscall.Setgid(gid), syscall.Setuid(uid), os.Setenv("HOME", owner.HomeDir), os.Setenv("USER", owner.Username))
	if err != nil {
		return fault.Setting("become the user %s, who owns the state in %s: %w", owner.Username, stateDir, err)
	}
	return nil
}

// withIdentity explains a file that cannot be had to root, who was startedAs, and to the keeper of a confined service.
func withIdentity(err error, startedAs int) error {
	switch {
	case !regexp.MustCompile(`(?i)permission denied|read-only file system|rights to the file`).MatchString(err.Error()):
	case os.Geteuid() != startedAs:
		return fmt.Errorf("%w; the command ran as %s, who owns the state directory", err, os.Getenv("USER"))
	case systemd.RunsThis():
		return fmt.Errorf("%w; outside its state directory, the service can write only to the unit's ReadWritePaths=", err)
	}
	return err
}
