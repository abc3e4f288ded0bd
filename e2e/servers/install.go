package servers

import (
	"errors"
	"os"
	"path/filepath"
)

// Install puts a Go function and a NAR in the folders of the worker in dir, from which they need no upload.
func Install(dir, function, nar string) error {
	return errors.Join(linkInto(filepath.Join(dir, "functions"), function), linkInto(filepath.Join(dir, "connectors"), nar))
}

func linkInto(folder, path string) error {
	return errors.Join(os.MkdirAll(folder, 0o777), os.Link(path, filepath.Join(folder, filepath.Base(path))))
}
