description: Load CSV files into a SQLite shop, and set bad rows aside.

context:
  variables:
    - {name: shop_url, default: "sqlite:shop.db"}
    - {name: vat, type: decimal, default: "0.19"}

databases:
  shop: ${shop_url}

steps:
  - name: schema
    migrate: {database: shop, dir: migrations}

  - name: customers
    read: {file: data/customers.csv}
    write: {database: shop, table: customers, mode: upsert}

  - name: orders
    for_each: {as: path, files: data/orders-*.csv}
    read:
      file: ${path}
      columns:
        - {name: id, type: int}
        - {name: customer_id, type: int}
        - {name: ordered, type: date}
        - {name: quantity, type: int}
        - {name: price, type: "decimal(10,2)"}
    lookups:
      - name: customer
        read: {database: shop, table: customers}
        on: {id: customer_id}
        join: inner
    let:
      net: quantity * price
    write:
      database: shop
      table: orders
      mode: upsert
      map:
        id: id
        customer_id: customer.id
        ordered: ordered
        total: round(net * (1 + vat), 2)
    rejects:
      file: out/rejected-${basename(path)}

  - name: log
    sql:
      database: shop
      script: INSERT INTO imports (orders, rejected) VALUES (${steps.orders.read}, ${steps.orders.rejected})

  - name: complain
    if: steps.orders.rejected > 0
    warn: Import ${steps.log.last_insert_id} set ${steps.orders.rejected} orders aside in out/.
