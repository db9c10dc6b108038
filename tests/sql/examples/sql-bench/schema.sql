SELECT setseed(0);
CREATE TABLE users (id int PRIMARY KEY, name text UNIQUE NOT NULL, bio text, seen int NOT NULL DEFAULT 0);
CREATE TABLE articles (
  id serial PRIMARY KEY, slug text UNIQUE NOT NULL, author int NOT NULL REFERENCES users, title text, body text);
CREATE TABLE likes (article int REFERENCES articles, fan int REFERENCES users, PRIMARY KEY (article, fan));
CREATE TABLE follows (follower int REFERENCES users, followed int REFERENCES users, PRIMARY KEY (follower, followed));
CREATE TABLE comments (
  id serial PRIMARY KEY, article int NOT NULL REFERENCES articles, author int NOT NULL REFERENCES users, body text);
CREATE INDEX ON articles (author, id);
CREATE INDEX ON comments (article);
ALTER TABLE users REPLICA IDENTITY FULL;
ALTER TABLE articles REPLICA IDENTITY FULL;
ALTER TABLE comments REPLICA IDENTITY FULL;

INSERT INTO users SELECT n, 'user' || n, 'bio' FROM generate_series(1, 500) n;
INSERT INTO articles (slug, author, title, body)
  SELECT 'slug' || n, 1 + floor(random() * 500), 'Title ' || n, repeat('word ', 100) FROM generate_series(1, 5000) n;
INSERT INTO likes SELECT 1 + floor(random() * 5000), 1 + floor(random() * 500) FROM generate_series(1, 20000)
  ON CONFLICT DO NOTHING;
INSERT INTO follows SELECT 1 + floor(random() * 500), 1 + floor(random() * 500) FROM generate_series(1, 3000)
  ON CONFLICT DO NOTHING;
INSERT INTO comments (article, author, body)
  SELECT 1 + floor(random() * 5000), 1 + floor(random() * 500), 'Nice' FROM generate_series(1, 15000);
ANALYZE;
