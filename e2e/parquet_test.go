package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"tailrace/internal/fault"
	"tailrace/internal/rig"
	"tailrace/internal/testdb"
)

func TestParquetIsTypedAndRolledBySize(t *testing.T) {
	t.Parallel()
	source, dir := newSource(t, testdb.Postgres), t.TempDir()
	source.run(t, `CREATE TABLE sale (id bigint PRIMARY KEY, total numeric(8,2), sold timestamptz, note text)`)
	p := newEventPipeline(t, source, "parquet:"+dir+"?roll_size=1MB&compression=none")
	p.expect(0, "run", "--once")
	source.run(t, `INSERT INTO sale SELECT g, g / 100.0, '2026-01-02 03:04:05.678901+00', repeat('x', 1000) FROM generate_series(1, 3000) g`)
	p.expect(0, "run", "--once")
	got, err := inDuckDB(`SELECT concat_ws(' ', count(*), sum(total), typeof(max(total)), epoch_us(max(sold)), max(commit_date = make_timestamp(epoch_us(_committed_at))::date))
		FROM ` + parquetFiles(dir, "sale") + ` WHERE _op = 'insert'`)
	check(t, err)
	requireText(t, got[0], "3000 45015.00 DECIMAL(8,2) 1767323045678901 true")
	if files, _ := filepath.Glob(dir + "/public.sale/*/*"); len(files) < 4 {
		t.Fatalf("3 MB of rows and a reset made the files %s", files)
	}
}

func TestParquetFilesMayBeTakenWithTheirFolders(t *testing.T) {
	t.Parallel()
	source, dir := newShop(t, testdb.Postgres), t.TempDir()
	p := newEventPipeline(t, source, parquetSink(dir).url)
	p.expect(0, "run", "--once")
	check(t, os.RemoveAll(dir+"/public.item"))
	source.run(t, sell)
	p.expect(0, "run", "--once")
	got, err := inDuckDB(`SELECT concat_ws(':', _op, id, stock) FROM ` + parquetFiles(dir, "item") + ` ORDER BY _sequence`)
	check(t, err)
	requireText(t, strings.Join(got, " "), "update:1:9 insert:4:0")
}

func TestParquetInS3(t *testing.T) {
	t.Parallel()
	var client *minio.Client
	service, err := rig.StartS3(t.TempDir(), func(s *rig.Service) (err error) {
		if client, err = minio.New(s.Address, &minio.Options{Creds: credentials.NewStaticV4(rig.S3Key, rig.S3Secret, ""), MaxRetries: 1}); err != nil {
			return err
		}
		return client.MakeBucket(t.Context(), "lake", minio.MakeBucketOptions{})
	})
	check(t, err)
	t.Cleanup(service.Kill)
	source := newShop(t, testdb.Postgres)
	p := newEventPipeline(t, source, "s3://"+rig.S3Key+":wrong@lake/shop?roll_age=50ms&endpoint=http://"+service.Address)
	p.requireMention(p.expect(1, "run", "--once"), "keys")
	p.Subscribers[0].URL = strings.Replace(p.Subscribers[0].URL, "wrong", rig.S3Secret, 1)
	p.expect(0, "run", "--once")
	source.run(t, sell)
	p.dieAt(fault.FilesRecorded, 1)
	p.expect(0, "run", "--once")

	dir := t.TempDir()
	for object := range client.ListObjects(t.Context(), "lake", minio.ListObjectsOptions{Recursive: true}) {
		check(t, object.Err)
		check(t, client.FGetObject(t.Context(), "lake", object.Key, filepath.Join(dir, object.Key), minio.GetObjectOptions{}))
		check(t, client.RemoveObject(t.Context(), "lake", object.Key, minio.RemoveObjectOptions{}))
	}
	got, err := inDuckDB(`SELECT concat_ws(':', _op, id, stock) FROM ` + parquetFiles(dir+"/shop", "item") + ` ORDER BY _sequence`)
	check(t, err)
	requireText(t, strings.Join(got, " "), "reset read:1:10 read:2:20 read:3:30 update:1:9 insert:4:0")
	p.requireNoReload()
	p.requireMention(p.expect(0, "run", "--once"), "lacks files", "table copied")
}
