-- Reads all that `Catalog` holds. It locks no table, so it neither waits for DDL nor delays it.
-- It follows a `WITH RECURSIVE given (names, feed, lock_class) AS (...),`.
named AS (
  SELECT position, coalesce(
    to_regclass(quote_ident(name)),
    CASE WHEN name ~ '^[^.]+\..' THEN
      to_regclass(format('%I.%I', split_part(name, '.', 1), substr(name, strpos(name, '.') + 1)))
    END)::oid AS root
  FROM given, unnest(names) WITH ORDINALITY AS n (name, position)
),
tree (root, member) AS (
  SELECT root, root FROM named
  UNION
  SELECT root, inhrelid FROM tree JOIN pg_inherits ON inhparent = member
),
members AS (
  SELECT root, json_build_object(
    'oid', c.oid::int8,
    'name', format('%s.%I', c.relnamespace::regnamespace, c.relname),
    'is_partitioned', c.relkind = 'p',
    'is_partition', c.relispartition,
    'attached_by', (SELECT min(xmin::text) FROM pg_inherits WHERE inhrelid = c.oid),
    'is_logged', c.relkind IN ('r', 'p') AND c.relpersistence = 'p',
    'has_primary_key', EXISTS (
      SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND indimmediate),
    'identity', identity.columns,
    -- From version 18, an update fails if its replica identity has an unpublished generated column.
    'can_be_published', cardinality(identity.columns) > 0 AND NOT (
      identity.has_generated AND current_setting('server_version_num')::int >= 180000)
  ) AS json, c.oid
  FROM tree
  JOIN pg_class c ON c.oid = member
  CROSS JOIN LATERAL (
    SELECT coalesce(array_agg(attname), '{}') AS columns,
      coalesce(bool_or(attgenerated <> ''), false) AS has_generated
    FROM pg_attribute
    WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND (c.relreplident = 'f' OR EXISTS (
      SELECT FROM pg_index
      WHERE indrelid = c.oid AND indisvalid AND indimmediate
        AND CASE c.relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END
        AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1])))
  ) identity
),
publication AS (
  SELECT p.* FROM given JOIN pg_publication p ON pubname = feed
),
published AS (
  SELECT r.* FROM publication p JOIN pg_publication_rel r ON prpubid = p.oid
)
SELECT json_build_object(
  'tables', ARRAY(
    SELECT (
      SELECT json_build_object(
        'root', m.json,
        'children', ARRAY(
          SELECT json FROM members WHERE root = m.root AND oid <> root ORDER BY oid),
        'columns', ARRAY(
          SELECT json_build_object(
            'name', attname,
            'type_name', format_type(atttypid, atttypmod),
            'output_function', proname,
            'is_nullable', NOT attnotnull,
            'is_generated', attgenerated <> '')
          FROM pg_attribute
          JOIN pg_type t ON t.oid = atttypid
          JOIN pg_proc f ON f.oid = typoutput
          WHERE attrelid = m.root AND attnum > 0 AND NOT attisdropped))
      FROM members m WHERE m.root = named.root AND m.oid = m.root)
    FROM named ORDER BY position),
  'publication', (
    SELECT json_build_object(
      'is_complete', pubinsert AND pubupdate AND pubdelete AND pubtruncate AND NOT pubviaroot,
      -- Through JSON, since version 14 has neither row filters nor column lists.
      'is_plain', NOT puballtables AND NOT EXISTS (
        SELECT FROM published r
        WHERE coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NOT NULL),
      'tables', ARRAY(
        SELECT json_build_object(
          'oid', c.oid::int8,
          'name', format('%s.%I', c.relnamespace::regnamespace, c.relname),
          'is_owned', pg_has_role(c.relowner, 'USAGE') AND pg_has_role(pubowner, 'USAGE'))
        FROM published JOIN pg_class c ON c.oid = prrelid))
    FROM publication),
  -- Reading all locks is costly, and matters only if the publication has another version's table.
  'peers', CASE WHEN EXISTS (SELECT prrelid FROM published EXCEPT SELECT root FROM named) THEN (
    SELECT coalesce(json_agg(tables), '[]') FROM (
      SELECT array_agg(objid::int8) AS tables
      FROM given, pg_locks
      WHERE locktype = 'advisory' AND classid::int8 = lock_class AND objsubid = 2 AND objid <> 0
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
        AND pid <> pg_backend_pid()
      GROUP BY pid) peers)
    ELSE '[]' END)
