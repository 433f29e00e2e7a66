package parquet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/google/renameio/v2"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"tailrace/internal/address"
	"tailrace/internal/durable"
	"tailrace/internal/fault"
	"tailrace/internal/silence"
)

type directory string

func (d directory) String() string { return string(d) }

func (d directory) ping(context.Context) error {
	if info, err := os.Stat(string(d)); err == nil && !info.IsDir() || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fault.Setting("%s cannot be a directory for Parquet files: name another", d)
	}
	return nil
}

func (d directory) put(_ context.Context, name, draft string) error {
	if err := d.rename(draft, name); !errors.Is(err, syscall.EXDEV) {
		return err
	}
	return d.receive(copyWhole, draft, name)
}

func (d directory) rename(draft, name string) error { return d.receive(os.Rename, draft, name) }

// receive has a file brought to a name, in a way that outlasts a power cut.
func (d directory) receive(bring func(from, to string) error, draft, name string) error {
	path := filepath.Join(string(d), name)
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	err := bring(draft, path)
	for ; err == nil && len(path) > len(d); path = filepath.Dir(path) {
		err = durable.Sync(filepath.Dir(path))
	}
	return err
}

func (d directory) read(_ context.Context, name string) ([]byte, error) {
	return os.ReadFile(filepath.Join(string(d), name))
}

func copyWhole(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	pending, err := renameio.NewPendingFile(to, renameio.WithTempDir(filepath.Dir(to)), renameio.WithPermissions(0o666))
	if err != nil {
		return err
	}
	if _, err := io.Copy(pending, source); err != nil {
		return errors.Join(err, pending.Cleanup())
	}
	return pending.CloseAtomicallyReplace()
}

const contentType = "application/vnd.apache.parquet"

type bucket struct {
	client       *minio.Client
	name, prefix string
}

func newBucket(address *address.Address) (*bucket, error) {
	endpoint, err := url.Parse(cmp.Or(address.Text("endpoint"), os.Getenv("AWS_ENDPOINT_URL"), "https://s3.amazonaws.com"))
	if err != nil || endpoint.Scheme != "https" && endpoint.Scheme != "http" {
		return nil, fault.Usage("the option endpoint must be https://HOST or http://HOST")
	}
	keys := credentials.NewChainCredentials([]credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}})
	if secret, _ := address.User.Password(); address.User.Username() != "" {
		keys = credentials.NewStaticV4(address.User.Username(), secret, "")
	}
	transport, err := minio.DefaultTransport(endpoint.Scheme == "https")
	if err != nil {
		return nil, err
	}
	// An idle connection is closed before its silence would count against it.
	transport.DialContext, transport.IdleConnTimeout = silence.DialContext, fault.Patience(10*time.Second)
	client, err := minio.New(endpoint.Host, &minio.Options{
		Creds: keys, Secure: endpoint.Scheme == "https", Region: cmp.Or(address.Text("region"), os.Getenv("AWS_REGION")),
		Transport: transport, MaxRetries: 3,
	})
	if err != nil {
		return nil, fault.Usage("the option endpoint: %w", err)
	}
	return &bucket{client: client, name: address.Host, prefix: strings.Trim(address.Path, "/")}, nil
}

func (b *bucket) String() string { return "s3://" + path.Join(b.name, b.prefix) }

func (b *bucket) ping(ctx context.Context) error {
	exists, err := b.client.BucketExists(ctx, b.name)
	if err != nil {
		return classify(fmt.Errorf("reach the bucket %s: %w", b.name, err))
	} else if !exists {
		return fault.Setting("there is no bucket %s: create it", b.name)
	}
	return nil
}

func (b *bucket) put(ctx context.Context, name, draft string) error {
	_, err := b.client.FPutObject(ctx, b.name, path.Join(b.prefix, name), draft, minio.PutObjectOptions{ContentType: contentType})
	return classify(err)
}

func (b *bucket) read(ctx context.Context, name string) (content []byte, err error) {
	object, err := b.client.GetObject(ctx, b.name, path.Join(b.prefix, name), minio.GetObjectOptions{})
	if err == nil {
		defer object.Close()
		content, err = io.ReadAll(object)
	}
	switch minio.ToErrorResponse(err).Code {
	case minio.NoSuchKey:
		return nil, fs.ErrNotExist
	case minio.AccessDenied:
		return nil, fs.ErrPermission
	default:
		return content, classify(err)
	}
}

func classify(err error) error {
	if response, _ := errors.AsType[minio.ErrorResponse](err); response.StatusCode == http.StatusForbidden || response.StatusCode == http.StatusNotFound {
		return fault.Setting("%w (check the bucket, the keys and their rights)", err)
	}
	return err
}
