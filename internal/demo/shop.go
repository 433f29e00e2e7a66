package demo

import (
	"context"
	"database/sql"
	"errors"
	"math/rand/v2"
	"time"
)

const shopSQL = `
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT NOT NULL, city TEXT);
CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT NOT NULL, price_cents INTEGER NOT NULL, sold INTEGER NOT NULL);
CREATE TABLE orders (
	id INTEGER PRIMARY KEY AUTOINCREMENT,
	customer_id INTEGER NOT NULL REFERENCES customers,
	product_id INTEGER NOT NULL REFERENCES products,
	total_cents INTEGER NOT NULL,
	status TEXT NOT NULL
);
CREATE INDEX open_orders ON orders (id) WHERE status = 'placed';

INSERT INTO products (name, price_cents, sold) VALUES
	('Rye flour', 340, 0), ('Spelt flour', 420, 0), ('Rolled oats', 260, 0), ('Semolina', 310, 0), ('Sourdough starter', 750, 0);
WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 1000)
INSERT INTO customers SELECT n, 'Customer ' || n, CASE n % 4 WHEN 0 THEN 'Zürich' WHEN 1 THEN 'Lagos' WHEN 2 THEN '京都' END FROM numbers;
INSERT INTO orders (customer_id, product_id, total_cents, status)
SELECT customers.id, products.id, price_cents * column1, 'shipped' FROM customers, products, (VALUES (1), (2), (3), (4));
UPDATE products SET sold = (SELECT count(*) FROM orders WHERE product_id = products.id);
`

const (
	customers     = 1000
	products      = 5
	orderInterval = 5 * time.Millisecond
)

var shopTables = []string{"customers", "products", "orders"}

// trade has the shop do business until ctx ends.
func trade(ctx context.Context, shop *sql.DB) error {
	ticker := time.NewTicker(orderInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
			if err := takeOrder(shop); err != nil {
				return err
			}
		}
	}
}

// takeOrder also ships or cancels an earlier one now and then.
func takeOrder(shop *sql.DB) error {
	const oldestOpen = `(SELECT min(id) FROM orders WHERE status = 'placed')`
	statements := []string{
		`INSERT INTO orders (customer_id, product_id, total_cents, status) SELECT :customer, id, price_cents, 'placed' FROM products WHERE id = :product`,
		`UPDATE products SET sold = sold + 1 WHERE id = :product`,
	}
	switch luck := rand.IntN(10); {
	case luck == 0:
		statements = append(statements, `DELETE FROM orders WHERE id = `+oldestOpen)
	case luck < 8:
		statements = append(statements, `UPDATE orders SET status = 'shipped' WHERE id = `+oldestOpen)
	}
	tx, err := shop.Begin()
	if err != nil {
		return err
	}
	customer, product := sql.Named("customer", 1+rand.IntN(customers)), sql.Named("product", 1+rand.IntN(products))
	for _, statement := range statements {
		if _, err := tx.Exec(statement, customer, product); err != nil {
			return errors.Join(err, tx.Rollback())
		}
	}
	return tx.Commit()
}
