context: {variables: [{name: seen, type: int, default: 0}]}
databases: {db: "sqlite:/proc/self/cwd/target.db"}
steps:
  - {name: count, sql: {database: db, script: "CREATE TABLE t (n int); SELECT 41", into: [seen]}}
  - {name: add, sql: {database: db, script: INSERT INTO t VALUES (1)}}
  - {name: end, if: seen != 41, fail: the variable was lost}
