CREATE EXTENSION citext;
CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level1', deterministic = false);
CREATE COLLATION loose (provider = icu, locale = 'und-u-ka-shifted', deterministic = false);
CREATE TYPE mood AS ENUM ('calm', 'wild');

CREATE TABLE users (id int PRIMARY KEY, name text UNIQUE, city int, bio text, seen int DEFAULT 0);
CREATE TABLE posts (
  id int PRIMARY KEY, author int REFERENCES users ON DELETE CASCADE, rank int, title text, body text,
  shout text GENERATED ALWAYS AS (upper(body)) STORED);
CREATE TABLE likes (post int, fan int, PRIMARY KEY (post, fan));
CREATE TABLE cities (id int PRIMARY KEY, name text);
CREATE TABLE spellings (
  id int PRIMARY KEY, email citext, code char(4), nick text COLLATE blind, slug text COLLATE loose,
  login varchar(20), price numeric, token uuid, day date, at timestamptz, hash bytea, mood mood, flag bool,
  ratio float8, note text);
CREATE TABLE events (id int, kind int, size int, PRIMARY KEY (id, kind)) PARTITION BY LIST (kind);
CREATE TABLE events_1 PARTITION OF events FOR VALUES IN (1);
-- Its columns are in another order.
CREATE TABLE events_2 (size int, kind int NOT NULL, id int NOT NULL);
ALTER TABLE events ATTACH PARTITION events_2 FOR VALUES IN (2);
-- It keeps the default replica identity.
CREATE TABLE notes (id int PRIMARY KEY, post int, text text);
CREATE TABLE codes (code int NOT NULL UNIQUE, text text);
ALTER TABLE codes REPLICA IDENTITY USING INDEX codes_code_key;
INSERT INTO codes VALUES (1, 'c');
CREATE TABLE crowd (id int PRIMARY KEY, team int, city int);

CREATE INDEX ON users (city);
CREATE INDEX ON posts (author);
CREATE INDEX ON likes (fan);
CREATE INDEX ON notes (post);
CREATE INDEX ON crowd (team);
CREATE INDEX ON spellings (lower(login));
DO $$ DECLARE it text; BEGIN
  FOREACH it IN ARRAY '{email,code,nick,slug,price,token,day,at,hash,mood,flag,ratio}'::text[] LOOP
    EXECUTE format('CREATE INDEX ON spellings (%I)', it);
  END LOOP;
  FOREACH it IN ARRAY '{users,posts,likes,cities,spellings,events_1,events_2,crowd}'::text[] LOOP
    EXECUTE format('ALTER TABLE %I REPLICA IDENTITY FULL', it);
  END LOOP;
END $$;

CREATE VIEW cards AS
  SELECT p.id, p.title, u.name, u.bio, (SELECT count(*) FROM likes WHERE post = p.id) AS likes
  FROM posts p JOIN users u ON u.id = p.author;
CREATE FUNCTION city_of(id int) RETURNS text STABLE LANGUAGE sql
  AS 'SELECT name FROM cities WHERE cities.id = $1';
CREATE FUNCTION titles() RETURNS SETOF text LANGUAGE sql BEGIN ATOMIC SELECT title FROM posts; END;
CREATE FUNCTION greeting(city text DEFAULT city_of(1)) RETURNS text LANGUAGE sql RETURN 'hi ' || city;
CREATE FUNCTION lives_in(int, text) RETURNS bool LANGUAGE sql RETURN city_of($1) = $2;
CREATE OPERATOR <@> (function = lives_in, leftarg = int, rightarg = text);
CREATE FUNCTION add_city(text, int) RETURNS text LANGUAGE sql RETURN concat($1, city_of($2));
CREATE AGGREGATE city_list(int) (sfunc = add_city, stype = text);
CREATE FUNCTION stamp_city() RETURNS trigger LANGUAGE plpgsql
  AS 'BEGIN UPDATE cities SET name = NEW.text WHERE id = 2; RETURN NEW; END';
CREATE TRIGGER stamp AFTER INSERT ON notes FOR EACH ROW WHEN (NEW.id = 99) EXECUTE FUNCTION stamp_city();

INSERT INTO crowd SELECT id, 1, CASE id WHEN 700 THEN 2 ELSE 1 END FROM generate_series(1, 700) id;

CREATE PROCEDURE reset() LANGUAGE sql AS $$
  DELETE FROM users; DELETE FROM posts; DELETE FROM likes; DELETE FROM cities; DELETE FROM spellings;
  DELETE FROM events; DELETE FROM notes;
  INSERT INTO cities VALUES (1, 'Oslo'), (2, 'Rome');
  INSERT INTO users VALUES (1, 'ann', 1, 'a'), (2, 'bob', 2, 'b'), (3, 'cy', NULL, 'c');
  INSERT INTO posts VALUES (1, 1, 10, 'one', 'x'), (2, 2, 20, 'two', 'y'), (3, 2, 30, 'three', 'z'), (4, 1, 40, 'four', 'w');
  INSERT INTO likes VALUES (1, 2), (2, 1);
  INSERT INTO spellings VALUES
    (1, 'Ann@x', 'ab', 'Ann', 'a-b', 'Ann', 1.50, 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '2020-01-02',
      '2020-01-02 03:04+05', '\x01ff', 'calm', true, 0, 'n'),
    (2, 'Bob@x', 'cd', 'Bob', 'c-d', 'Bob', 2, NULL, '2021-01-01', '2021-01-01', '\x02', 'wild', false, 1, 'n');
  INSERT INTO events VALUES (1, 1, 5), (2, 2, 6);
  INSERT INTO notes VALUES (1, 1, 'n1'), (2, 2, 'n2');
$$;
