package status

import "path/filepath"

// LockPath is the file that every run in a state directory opens, and so belongs to the user who runs there.
func LockPath(stateDir string) string { return filepath.Join(stateDir, lockName) }
