package e2e

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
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

// lake is a Parquet target with a consumer that takes each file away.
type lake struct {
	url string
	// take moves the files of public.item into a new folder of dir/public.item, so that one that comes twice is there twice.
	take func(dir string)
}

func newDelivery(t *testing.T, dir string) string {
	t.Helper()
	check(t, os.MkdirAll(dir+"/public.item", 0o700))
	delivery, err := os.MkdirTemp(dir+"/public.item", "")
	check(t, err)
	return delivery
}

func lakeAt(t *testing.T, root string) lake {
	return lake{parquetSink(root).url, func(dir string) {
		delivery := newDelivery(t, dir)
		files, err := filepath.Glob(root + "/public.item/*/*")
		check(t, err)
		for _, file := range files {
			content, err := os.ReadFile(file)
			check(t, errors.Join(err, os.WriteFile(filepath.Join(delivery, filepath.Base(file)), content, 0o600)))
		}
		check(t, os.RemoveAll(root+"/public.item"))
	}}
}

// onAnotherDisk returns a directory that no file of the test's own can be renamed into.
func onAnotherDisk(t *testing.T) string {
	t.Helper()
	for _, parent := range []string{"/dev/shm", "/var/tmp"} {
		dir, err := os.MkdirTemp(parent, "tailrace")
		if err != nil {
			continue
		}
		t.Cleanup(func() { check(t, os.RemoveAll(dir)) })
		if errors.Is(os.Rename(t.TempDir(), dir+"/probe"), syscall.EXDEV) {
			return dir
		}
	}
	t.Fatal("neither /dev/shm nor /var/tmp is a second file system")
	return ""
}

// s3Server has the bucket "lake".
type s3Server struct {
	minio.Core
	address string
}

func newS3Server(t *testing.T) (s s3Server) {
	t.Helper()
	service, err := rig.StartS3(t.TempDir(), func(service *rig.Service) (err error) {
		if s.Client, err = minio.New(service.Address, &minio.Options{Creds: credentials.NewStaticV4(rig.S3Key, rig.S3Secret, ""), MaxRetries: 1}); err != nil {
			return err
		}
		return s.MakeBucket(t.Context(), "lake", minio.MakeBucketOptions{})
	})
	check(t, err)
	t.Cleanup(service.Kill)
	s.address = service.Address
	return s
}

// takeAll moves the objects under a prefix into a directory.
func (s s3Server) takeAll(t *testing.T, prefix, dir string) {
	t.Helper()
	for object := range s.Client.ListObjects(t.Context(), "lake", minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
		check(t, object.Err)
		check(t, s.FGetObject(t.Context(), "lake", object.Key, filepath.Join(dir, filepath.Base(object.Key)), minio.GetObjectOptions{}))
		check(t, s.RemoveObject(t.Context(), "lake", object.Key, minio.RemoveObjectOptions{}))
	}
}

func (s s3Server) lake(t *testing.T, prefix string) lake {
	url := fmt.Sprintf("s3://%s:%s@lake/%s?roll_age=50ms&endpoint=http://%s", rig.S3Key, rig.S3Secret, prefix, s.address)
	return lake{url, func(dir string) { s.takeAll(t, prefix+"/public.item/", newDelivery(t, dir)) }}
}

// abortUploads is what a lifecycle rule does. It returns how many there were.
func (s s3Server) abortUploads(t *testing.T, prefix string) (count int) {
	t.Helper()
	for upload := range s.ListIncompleteUploads(t.Context(), "lake", prefix, true) {
		check(t, upload.Err)
		check(t, s.AbortMultipartUpload(t.Context(), "lake", upload.Key, upload.UploadID))
		count++
	}
	return count
}

// backdateUploads stands in for a long stop.
func backdateUploads(t *testing.T, cursor string) {
	t.Helper()
	content, err := os.ReadFile(cursor)
	var progress struct{ Detail struct{ Receipt []byte } }
	check(t, errors.Join(err, json.Unmarshal(content, &progress)))
	encode := base64.StdEncoding.EncodeToString
	old := regexp.MustCompile(`"begun":"\d{4}-\d\d-\d\d`).ReplaceAll(progress.Detail.Receipt, []byte(`"begun":"2020-01-01`))
	check(t, os.WriteFile(cursor, []byte(strings.Replace(string(content), encode(progress.Detail.Receipt), encode(old), 1)), 0o600))
}

// requireTaken compares all that a lake's consumer has had.
func (l lake) requireTaken(t *testing.T, dir, want string) {
	t.Helper()
	l.take(dir)
	got, err := inDuckDB(`SELECT concat_ws(':', _op, id, stock) FROM ` + parquetFiles(dir, "item") + ` ORDER BY _sequence`)
	check(t, err)
	requireText(t, strings.Join(got, " "), want)
}

const (
	shopLoaded = "reset read:1:10 read:2:20 read:3:30"
	shopSold   = shopLoaded + " update:1:9 insert:4:0"
)

// killAtEachStep kills the process at each visit of each point on a file's way, and has the consumer come before the next start.
func killAtEachStep(t *testing.T, target lake) {
	source, dir := newShop(t, testdb.Postgres), t.TempDir()
	p := newEventPipeline(t, source, strings.Replace(target.url, "50ms", "1h", 1))
	p.expect(0, "run", "--once")
	want, stock := shopLoaded, 100
	for _, point := range []fault.Point{fault.EventsAcknowledged, fault.FilesRecorded, fault.FilePlaced} {
		for nth, survived := 1, false; !survived; nth++ {
			stock++
			source.run(t, fmt.Sprintf("UPDATE item SET stock = %d WHERE id = 1", stock))
			want += fmt.Sprint(" update:1:", stock)
			if survived = p.survives(point, nth, "run", "--once"); survived && nth == 1 {
				t.Fatalf("%s is never reached", point)
			}
			target.take(dir)
			p.expect(0, "run", "--once")
			target.requireTaken(t, dir, want)
		}
	}
	p.requireNoReload()
	p.requireNoRetry()
}

func TestParquetFileAppearsOnceAfterAnyKill(t *testing.T) {
	forEach(t, []scenario{
		{"same-disk", func(t *testing.T) { killAtEachStep(t, lakeAt(t, t.TempDir())) }},
		{"other-disk", func(t *testing.T) { killAtEachStep(t, lakeAt(t, onAnotherDisk(t))) }},
	}, func(t *testing.T, s scenario) { s.run(t) })
}

func TestParquetInS3(t *testing.T) {
	t.Parallel()
	server := newS3Server(t)
	t.Run("kills", func(t *testing.T) { killAtEachStep(t, server.lake(t, "kills")) })
	t.Run("parts", func(t *testing.T) {
		source, target, dir := newSource(t, testdb.Postgres), server.lake(t, "parts"), t.TempDir()
		source.run(t, `CREATE TABLE item AS SELECT g AS id, repeat(md5(g::text), 300) AS note FROM generate_series(1, 2000) g; ALTER TABLE item ADD PRIMARY KEY (id)`)
		newEventPipeline(t, source, strings.Replace(target.url, "50ms", "1h&compression=none", 1)).expect(0, "run", "--once")
		target.take(dir)
		got, err := inDuckDB(`SELECT concat_ws(' ', count(*), count(DISTINCT filename)) FROM ` + parquetFiles(dir, "item") + ` WHERE note = repeat(md5(id::text), 300)`)
		check(t, err)
		requireText(t, got[0], "2000 1")
	})

	source, target := newShop(t, testdb.Postgres), server.lake(t, "shop")
	p := newEventPipeline(t, source, strings.Replace(target.url, ":"+rig.S3Secret+"@", ":wrong@", 1))
	p.requireMention(p.expect(1, "run", "--once"), "keys")
	p.Subscribers[0].URL = target.url
	p.expect(0, "run", "--once")
	source.run(t, sell)
	p.dieAt(fault.FilesRecorded, 1)
	if server.abortUploads(t, "shop/") == 0 {
		t.Fatal("no upload was under way")
	}
	p.expect(0, "run", "--once")
	dir := t.TempDir()
	target.requireTaken(t, dir, shopSold)

	// Days later, a rule that spares the witness has aborted the table's upload.
	source.run(t, `DELETE FROM item WHERE id = 2`)
	p.dieAt(fault.FilesRecorded, 1)
	server.abortUploads(t, "shop/public.item/")
	backdateUploads(t, filepath.Join(p.StateDir, "subscribers", "events", "cursor.json"))
	p.expect(0, "run", "--once")
	target.requireTaken(t, dir, shopSold+" delete:2:20")
	p.requireNoReload()
	server.takeAll(t, "shop/", t.TempDir())
	p.requireMention(p.expect(0, "run", "--once"), "lacks files", "table copied")
}
