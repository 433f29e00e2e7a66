// An HTTP front for the ClickHouse engine in the npm package chdb, which has no listener.
// Usage: node clickhouse.js PORT DIRECTORY
const fs = require("fs");
const http = require("http");
const { Session } = require("chdb");

const [port, dir] = process.argv.slice(2);
const session = new Session(dir + "/data");
const rowsFollow = " FORMAT RowBinary\n";

async function answer(request, body) {
  const database = new URL(request.url, "http://front").searchParams.get("database");
  await session.queryAsync("USE " + (database || "default"));
  let sql = body.toString("utf8", 0, body.indexOf("INSERT") === 0 ? body.indexOf("\n") + 1 || body.length : body.length);
  if (sql.endsWith(rowsFollow)) {
    fs.writeFileSync(dir + "/rows", body.subarray(Buffer.byteLength(sql)));
    sql = sql.replace(rowsFollow, ` FROM INFILE '${dir}/rows' FORMAT RowBinary`);
  }
  const format = / FORMAT (\w+)$/.exec(sql);
  return (await session.queryAsync(sql, { format: format ? format[1] : "TabSeparated" })).bytes();
}

// The session runs one statement at a time.
let queue = Promise.resolve();
http.createServer((request, response) => {
  const chunks = [];
  request.on("data", (chunk) => chunks.push(chunk)).on("end", () => {
    queue = queue.then(() => answer(request, Buffer.concat(chunks))).then(
      (output) => response.end(output),
      (error) => {
        console.error(error.message);
        response.writeHead(500).end(error.message.replace(/^.*?(?=Code: )/s, ""));
      },
    );
  });
}).listen(port, "127.0.0.1");
