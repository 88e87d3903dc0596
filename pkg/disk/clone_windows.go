package disk

import (
	"errors"
	"io/fs"
	"os"
)

// clone fails with errors.ErrUnsupported, so that the file is copied.
func clone(*os.File, *os.Root, fs.FileInfo) error { return errors.ErrUnsupported }
