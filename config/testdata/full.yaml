# Every key, none at its default.
state_dir: state
sources:
  - name: shop
    url: postgresql://cdc@db.example/shop?sslmode=require
    password: ${SHOP_PASSWORD}
    capture: trigger
    tables: ["public.*", "!public.Größen"]
    alter_source: false
    connections: 8
    max_rows_per_second: 50000
    max_log_size: 1.5GB
    new_tables: ignore
    new_columns: ignore
  - name: till
    url: sqlite3://till.db
subscribers:
  - name: warehouse
    source: shop
    url: mariadb://loader@dw.example/shop
    password_file: dw.password
    tables:
      - Orders
      - name: public.customers
    adopt: true
    reload: 22:00-04:00
    verify_every: 24h
