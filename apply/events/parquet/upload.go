package parquet

import (
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"
)

const (
	partBytes   = 16 << 20
	partsAtOnce = 4
	// uploadsLast is well under a day, the least after which a lifecycle rule aborts an upload.
	uploadsLast = 12 * time.Hour
)

// upload is a multipart upload that has all its parts. S3 has no rename, but completes an upload only once.
type upload struct {
	ID    string    `json:"id"`
	ETags []string  `json:"etags"`
	Begun time.Time `json:"begun"`
}

// beginUploads starts with the witness's, so that whatever aborts old uploads takes that one no later than the others.
func (s *sink) beginUploads(ctx context.Context) (err error) {
	b, is := s.store.(*bucket)
	if !is {
		return nil
	}
	for i, f := range slices.Backward(s.Files) {
		if s.Files[i].Upload, err = b.begin(ctx, f.Name, filepath.Join(s.drafts, f.Draft)); err != nil {
			return fmt.Errorf("upload %s to %s: %w", f.Name, b, classify(err))
		}
	}
	return nil
}

func (b *bucket) begin(ctx context.Context, name, draft string) (*upload, error) {
	file, err := os.Open(draft)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	core, key := minio.Core{Client: b.client}, path.Join(b.prefix, name)
	u := &upload{ETags: make([]string, (size+partBytes-1)/partBytes), Begun: time.Now().UTC()}
	if u.ID, err = core.NewMultipartUpload(ctx, b.name, key, minio.PutObjectOptions{ContentType: contentType}); err != nil {
		return nil, err
	}
	parts, sending := errgroup.WithContext(ctx)
	parts.SetLimit(partsAtOnce)
	for i := range u.ETags {
		parts.Go(func() error {
			start := int64(i) * partBytes
			content := io.NewSectionReader(file, start, min(partBytes, size-start))
			part, err := core.PutObjectPart(sending, b.name, key, u.ID, i+1, content, content.Size(), minio.PutObjectPartOptions{})
			u.ETags[i] = part.ETag
			return err
		})
	}
	return u, parts.Wait()
}

// complete reports whether the file has appeared through its upload, now or earlier. In doubt it has not, so that none is lost.
func (b *bucket) complete(ctx context.Context, f, witness made) (bool, error) {
	if f.Upload == nil {
		return false, nil
	}
	parts := make([]minio.CompletePart, len(f.Upload.ETags))
	for i, tag := range f.Upload.ETags {
		parts[i] = minio.CompletePart{PartNumber: i + 1, ETag: tag}
	}
	_, err := minio.Core{Client: b.client}.CompleteMultipartUpload(ctx, b.name, path.Join(b.prefix, f.Name), f.Upload.ID, parts, minio.PutObjectOptions{})
	switch minio.ToErrorResponse(err).Code {
	case minio.NoSuchUpload:
		// An aborted upload gives the same answer as a completed one.
		return b.isUntouched(ctx, witness)
	case minio.InvalidPart, minio.InvalidArgument:
		return false, nil
	default:
		return err == nil, classify(err)
	}
}

// isUntouched reports whether nothing has aborted a batch's uploads: they are young, and the witness's still waits.
func (b *bucket) isUntouched(ctx context.Context, witness made) (bool, error) {
	if witness.Upload == nil || time.Since(witness.Upload.Begun) > uploadsLast {
		return false, nil
	}
	listed, err := minio.Core{Client: b.client}.ListObjectParts(ctx, b.name, path.Join(b.prefix, witness.Name), witness.Upload.ID, 0, 1)
	switch minio.ToErrorResponse(err).Code {
	case minio.NoSuchUpload, minio.AccessDenied:
		return false, nil
	default:
		return len(listed.ObjectParts) > 0, classify(err)
	}
}
