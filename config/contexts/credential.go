package contexts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"tailrace/config/secret"
)

// undeclared finds a name in the environment, or else as a file: among the credentials that
// systemd has loaded, or in the directory secrets, where commands beside a service find it too.
func (c *Context) undeclared(name string) (given setting, found bool, err error) {
	if text, set := os.LookupEnv(name); set {
		return setting{name: name, text: text, origin: fromEnvironment}, true, nil
	}
	for _, dir := range []string{os.Getenv("CREDENTIALS_DIRECTORY"), filepath.Join(c.dir, "secrets")} {
		path := filepath.Join(dir, name)
		if info, _ := os.Stat(dir); info == nil || !info.IsDir() || filepath.Base(path) != name {
			continue
		} else if content, err := os.ReadFile(path); err == nil {
			return setting{name: name, text: secret.FromFile(content), origin: path, secret: true}, true, nil
		} else if !errors.Is(err, fs.ErrNotExist) {
			return given, true, fmt.Errorf("read the variable %s: %w", name, err)
		}
	}
	return given, false, nil
}
