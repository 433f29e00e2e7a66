//go:build !linux

package publish

func (f diskFile) SyncData() error { return f.Sync() }
