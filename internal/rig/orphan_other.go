//go:build !linux

package rig

import "os/exec"

func endWithParent(*exec.Cmd) {}
