description: Import, then fill a DuckDB warehouse and a Parquet dump in parallel.

databases:
  shop: sqlite:shop.db
  warehouse: duckdb:warehouse.duckdb

steps:
  - name: import
    job:
      file: import.yaml
      context: {vat: 0.20}
    retry: {times: 2, wait: 5s}

  - name: publish
    parallel:
      - name: tables
        copy:
          tables: [customers, orders]
          from: {database: shop}
          to: {database: warehouse, mode: replace}

      - name: products
        read:
          file: data/catalog.xml
          loop: /catalog/category/product
          columns:
            - {name: sku, from: "@sku"}
            - {name: category, from: ../@name}
            - {name: title}
            - {name: price, type: "decimal(10,2)"}
        write: {database: warehouse, table: products, mode: replace}

      - name: dump
        copy:
          from: {database: shop}
          to:
            file: out/dump/${table}.parquet

  - name: give_up
    on_error: publish
    fail:
      message: "The warehouse is not current: ${steps.publish.error}"
      code: 3

  - name: counts
    read: {database: warehouse, list: counts}
    write: {file: out/counts.csv}
