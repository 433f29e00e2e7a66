package parquet

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/minio/minio-go/v7"
)

// A subscriber that another host can take over parks its finished files in the store before the
// receipt names them, as parkingName/SUBSCRIBER/EPOCH-DRAFT. Readers pass over such a directory.
const parkingName = "_tailrace_drafts"

// parking is what a store needs for that.
type parking interface {
	// mark tells this store from one that another host has at the same address.
	mark(folder string) (string, error)
	list(ctx context.Context, folder string) ([]string, error)
	remove(ctx context.Context, name string) error
}

func (s *sink) parkingFolder() string { return path.Join(parkingName, s.settings.Shared.Subscriber) }

func (s *sink) park(ctx context.Context) error {
	for i := 0; i < len(s.Files) && s.settings.Shared != nil; i++ {
		f := &s.Files[i]
		f.Parked = fmt.Sprintf("%s/%d-%s", s.parkingFolder(), s.settings.Shared.Epoch, f.Draft)
		draft := filepath.Join(s.drafts, f.Draft)
		if err := s.store.put(ctx, f.Parked, draft); err != nil {
			return fmt.Errorf("put %s into %s: %w", f.Parked, s.store, err)
		} else if err := os.RemoveAll(draft); err != nil {
			return err
		}
	}
	return nil
}

// clearParking removes the files that no receipt names, but never those of a later daemon.
func (s *sink) clearParking(ctx context.Context) (err error) {
	if s.settings.Shared == nil {
		return nil
	} else if s.mark, err = s.store.mark(s.parkingFolder()); err != nil {
		return err
	}
	names, err := s.store.list(ctx, s.parkingFolder())
	for _, name := range names {
		digits, _, _ := strings.Cut(name, "-")
		if epoch, unparsed := strconv.ParseInt(digits, 10, 64); unparsed == nil && epoch <= s.settings.Shared.Epoch {
			err = errors.Join(err, s.store.remove(ctx, path.Join(s.parkingFolder(), name)))
		}
	}
	return err
}

func (d directory) mark(folder string) (string, error) {
	path := filepath.Join(string(d), folder, "id")
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		content = []byte(rand.Text())
		if err = os.MkdirAll(filepath.Dir(path), 0o777); err == nil {
			err = renameio.WriteFile(path, content, 0o666, renameio.WithTempDir(filepath.Dir(path)))
		}
	}
	return "#" + string(content), err
}

func (d directory) list(_ context.Context, folder string) (names []string, err error) {
	entries, err := os.ReadDir(filepath.Join(string(d), folder))
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}

func (d directory) remove(_ context.Context, name string) error {
	return os.RemoveAll(filepath.Join(string(d), name))
}

func (*bucket) mark(string) (string, error) { return "", nil }

func (b *bucket) list(ctx context.Context, folder string) (names []string, err error) {
	for object := range b.client.ListObjects(ctx, b.name, minio.ListObjectsOptions{Prefix: path.Join(b.prefix, folder) + "/"}) {
		names, err = append(names, path.Base(object.Key)), errors.Join(err, object.Err)
	}
	return names, classify(err)
}

func (b *bucket) remove(ctx context.Context, name string) error {
	return classify(b.client.RemoveObject(ctx, b.name, path.Join(b.prefix, name), minio.RemoveObjectOptions{}))
}
