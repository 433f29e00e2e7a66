package parquet

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"

	"github.com/minio/minio-go/v7"

	"tailrace/internal/durable"
	"tailrace/internal/fault"
)

// A consumer may take a file as soon as it appears, so its absence does not say that it has yet to be placed.
// The step that makes it appear must be one that cannot be done twice: a rename, or the completion of an upload.

func (d directory) place(ctx context.Context, f, _ made, draft string) error {
	if f.Parked != "" {
		return d.move(ctx, f.Parked, f.Name)
	}
	// From another disk it comes by way of the one folder that consumers leave alone.
	folder := fmt.Sprintf("%s/.%x", witnessFolder, sha256.Sum256([]byte(f.Name)))
	staged := path.Join(folder, f.Draft)
	if exists(draft) {
		if err := d.rename(draft, f.Name); !errors.Is(err, syscall.EXDEV) {
			return err
		} else if err := d.put(ctx, staged, draft); err != nil {
			return err
		}
		fault.Reach(fault.FilesRecorded)
		if err := discard(draft); err != nil {
			return err
		}
		fault.Reach(fault.FilesRecorded)
	}
	if err := d.move(ctx, staged, f.Name); err != nil {
		return err
	}
	return d.remove(ctx, folder)
}

// move does nothing if from is gone.
func (d directory) move(ctx context.Context, from, to string) error {
	waiting := filepath.Join(string(d), from)
	if !exists(waiting) {
		return nil
	} else if err := d.put(ctx, to, waiting); err != nil {
		return err
	}
	return d.remove(ctx, from) // It was copied if the table's folder is a disk of its own.
}

func (b *bucket) place(ctx context.Context, f, witness made, draft string) error {
	if !b.awaits(ctx, f, draft) {
		return nil
	}
	placed, err := b.complete(ctx, f, witness)
	switch {
	case placed || err != nil:
	case f.Parked == "":
		err = b.put(ctx, f.Name, draft)
	default:
		_, err = b.client.ComposeObject(ctx, minio.CopyDestOptions{Bucket: b.name, Object: path.Join(b.prefix, f.Name)},
			minio.CopySrcOptions{Bucket: b.name, Object: path.Join(b.prefix, f.Parked)})
		err = classify(err)
	}
	if err != nil {
		return err
	}
	fault.Reach(fault.FilePlaced)
	if f.Parked == "" {
		return discard(draft)
	}
	return b.remove(ctx, f.Parked)
}

// awaits reports whether a file's draft or parked copy may still be there. That goes before the next file is placed.
func (b *bucket) awaits(ctx context.Context, f made, draft string) bool {
	if f.Parked == "" {
		return exists(draft)
	}
	_, err := b.client.StatObject(ctx, b.name, path.Join(b.prefix, f.Parked), minio.StatObjectOptions{})
	return minio.ToErrorResponse(err).Code != minio.NoSuchKey
}

// exists leaves any other error to the file's next use.
func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// discard removes a draft so that no power cut brings it back.
func discard(draft string) error {
	if err := os.RemoveAll(draft); err != nil {
		return err
	}
	return durable.Sync(filepath.Dir(draft))
}
