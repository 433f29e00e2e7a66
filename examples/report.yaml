description: Gather files in a cache, then join, sum and sort them in SQL.

context:
  variables:
    - {name: since, type: date, default: 2025-01-01}

steps:
  - name: gather
    for_each: {as: path, files: data/orders-*.csv}
    read:
      file: ${path}
      columns:
        - {name: customer_id, type: int}
        - {name: ordered, type: date}
        - {name: quantity, type: int}
        - {name: price, type: decimal}
    write: {cache: orders}
    rejects: {cache: unreadable}

  - name: revenue
    read:
      inputs:
        orders: {cache: orders}
        customers:
          file: data/customers.csv
          columns: [{name: id, type: int}, {name: country}]
      query: |
        SELECT country, sum(quantity * price) AS revenue
        FROM orders JOIN customers ON customers.id = customer_id
        WHERE ordered >= ${since}
        GROUP BY country
        ORDER BY revenue DESC
    write:
      - {file: out/large-markets.csv, when: revenue >= 100}
      - {file: out/small-markets.jsonl, otherwise: true}
