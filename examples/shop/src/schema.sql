BEGIN IMMEDIATE;

CREATE TABLE IF NOT EXISTS tenants (name TEXT PRIMARY KEY, is_open INTEGER NOT NULL);
-- A real service stores the hash of a token.
CREATE TABLE IF NOT EXISTS tokens (token TEXT PRIMARY KEY, tenant TEXT, role TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS products (
    tenant TEXT NOT NULL REFERENCES tenants,
    id INTEGER NOT NULL,
    shelf INTEGER NOT NULL,
    cents INTEGER NOT NULL,
    PRIMARY KEY (tenant, id)
);
CREATE TABLE IF NOT EXISTS names (
    tenant TEXT NOT NULL,
    id INTEGER NOT NULL,
    language TEXT NOT NULL,
    name TEXT NOT NULL,
    PRIMARY KEY (tenant, id, language),
    FOREIGN KEY (tenant, id) REFERENCES products
);
CREATE TABLE IF NOT EXISTS views (
    tenant TEXT NOT NULL,
    id INTEGER NOT NULL,
    count INTEGER NOT NULL,
    sequence INTEGER NOT NULL,
    PRIMARY KEY (tenant, id),
    FOREIGN KEY (tenant, id) REFERENCES products
);

INSERT OR IGNORE INTO tenants VALUES ('acme', TRUE), ('trade', FALSE);
INSERT OR IGNORE INTO tokens VALUES
    ('acme-clerk', 'acme', 'clerk'),
    ('trade-clerk', 'trade', 'clerk'),
    ('trade-customer', 'trade', 'customer'),
    ('operator', NULL, 'operator');

-- Each tenant has products 1 to 1000, on shelves 1 to 4.
WITH RECURSIVE ids (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM ids WHERE id < 1000)
INSERT OR IGNORE INTO products
SELECT name, id, (id - 1) % 4 + 1, iif(is_open, 1000, 700) + id FROM ids, tenants;

WITH kinds (shelf, language, word) AS (VALUES
    (1, 'en', 'Kettle'), (2, 'en', 'Teapot'), (3, 'en', 'Cup'), (4, 'en', 'Spoon'),
    (1, 'de', 'Wasserkocher'), (2, 'de', 'Teekanne'), (3, 'de', 'Tasse'), (4, 'de', 'Löffel'))
INSERT OR IGNORE INTO names
SELECT tenant, id, language, word || ' ' || id FROM products JOIN kinds USING (shelf);

COMMIT;
