CREATE TABLE IF NOT EXISTS users (id int8 PRIMARY KEY, name text NOT NULL);
CREATE TABLE IF NOT EXISTS articles (id int8 PRIMARY KEY, author int8 NOT NULL REFERENCES users, title text NOT NULL);
CREATE TABLE IF NOT EXISTS likes (article int8 REFERENCES articles, fan int8 REFERENCES users, PRIMARY KEY (article, fan));

-- The log then has the old row of each update and delete, which makes invalidation more precise.
ALTER TABLE users REPLICA IDENTITY FULL;
ALTER TABLE articles REPLICA IDENTITY FULL;

INSERT INTO users VALUES (1, 'Ann'), (2, 'Bob') ON CONFLICT DO NOTHING;
INSERT INTO articles VALUES (1, 1, 'On caches'), (2, 2, 'On names') ON CONFLICT DO NOTHING;
