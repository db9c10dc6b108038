-- Reads all that `Catalog` holds. It locks no table, so it neither waits for DDL nor delays it.
-- It follows a `WITH RECURSIVE given (names, feed, lock_class) AS (...),`.
named AS (
  SELECT position, name, coalesce(
    to_regclass(quote_ident(name)),
    CASE WHEN name ~ '^[^.]+\..' THEN
      to_regclass(format('%I.%I', split_part(name, '.', 1), substr(name, strpos(name, '.') + 1)))
    END)::oid AS root
  FROM given, unnest(names) WITH ORDINALITY AS n (name, position)
),
tree (root, member) AS (
  SELECT root, root FROM (SELECT root FROM named UNION SELECT prrelid FROM published) roots
  UNION
  SELECT root, inhrelid FROM tree JOIN pg_inherits ON inhparent = member
),
members AS (
  SELECT root, json_build_object(
    'oid', c.oid::int8,
    'name', format('%s.%I', c.relnamespace::regnamespace, c.relname),
    'is_partitioned', c.relkind = 'p',
    'is_partition', c.relispartition,
    'short_name', c.relname,
    'is_logged', c.relkind IN ('r', 'p') AND c.relpersistence = 'p',
    'primary_key', ARRAY(
      SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid
      WHERE indrelid = c.oid AND indisprimary AND indimmediate
        AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1])
      ORDER BY attnum),
    'identity', identity.columns,
    'identity_has_generated', identity.generated <> '',
    -- A virtual column cannot be published, and an update fails if its replica identity has one.
    'can_be_published', cardinality(identity.columns) > 0 AND identity.generated <> 'v'
  ) AS json, c.oid,
  -- A row's `xmin` changes with the row. That of the table's type shows a renaming, even if it was
  -- undone, and unlike that of the table itself it stays the same in a `TRUNCATE`.
  -- Only its new file shows that a partition was unlogged for a while. A published table cannot be.
  concat_ws(' ', c.oid, c.relpersistence, CASE WHEN c.oid <> root THEN c.relfilenode END,
    (SELECT xmin FROM pg_type WHERE oid = c.reltype),
    (SELECT min(xmin::text) FROM pg_inherits WHERE inhrelid = c.oid)) AS version
  FROM tree
  JOIN pg_class c ON c.oid = member
  CROSS JOIN LATERAL (
    SELECT coalesce(array_agg(attname), '{}') AS columns,
      coalesce(max(attgenerated::text), '') AS generated
    FROM pg_attribute
    WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND (c.relreplident = 'f' OR EXISTS (
      SELECT FROM pg_index
      WHERE indrelid = c.oid AND indisvalid AND indimmediate
        AND CASE c.relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END
        AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1])))
  ) identity
),
attributes AS (
  SELECT attrelid, attnum, attisdropped, json_build_object(
    'name', attname,
    'type_name', format_type(atttypid, atttypmod),
    'output_function', (SELECT proname FROM pg_proc WHERE oid = element.typoutput),
    'arrays', element.arrays,
    'is_nullable', NOT attnotnull,
    'is_collated', EXISTS (
      SELECT FROM pg_collation WHERE oid = attcollation AND NOT collisdeterministic),
    'generated', CASE attgenerated WHEN 's' THEN 'stored' WHEN 'v' THEN 'virtual' END
  ) AS json,
  concat_ws(' ', attnum, a.xmin,
    (SELECT string_agg(enumlabel, ' ' ORDER BY oid) FROM pg_enum WHERE enumtypid = element.oid)
  ) AS version
  FROM pg_attribute a
  -- The type inside all its domains and arrays.
  LEFT JOIN LATERAL (
    WITH RECURSIVE inner_types (oid, depth, arrays) AS (
      SELECT atttypid, 0, 0
      UNION ALL
      SELECT CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END, depth + 1,
        arrays + (typtype <> 'd')::int
      FROM inner_types JOIN pg_type USING (oid)
      WHERE typtype = 'd' OR typoutput = 'pg_catalog.array_out'::regproc)
    SELECT oid, arrays, typoutput FROM inner_types JOIN pg_type USING (oid) ORDER BY depth DESC LIMIT 1
  ) element ON true
  WHERE attrelid = ANY (ARRAY(SELECT root FROM named)) AND attnum > 0
),
publication AS (
  SELECT p.*, p.xmin AS version FROM given JOIN pg_publication p ON pubname = feed
),
published AS (
  SELECT r.* FROM publication p JOIN pg_publication_rel r ON prpubid = p.oid
)
SELECT json_build_object(
  'version', current_setting('server_version_num')::int / 10000,
  'caps_slots', current_setting('max_slot_wal_keep_size') <> '-1',
  'fingerprint', encode(sha256(textsend(concat_ws('/',
    (SELECT oid FROM pg_database WHERE datname = current_database()),
    -- The timeline, which a failover changes.
    left(pg_walfile_name(pg_current_wal_lsn()), 8),
    (SELECT concat_ws(' ', oid, version) FROM publication),
    (SELECT string_agg(concat_ws(';', quote_ident(n.name), n.root,
      (SELECT oid FROM published WHERE prrelid = n.root),
      (SELECT string_agg(version, ',' ORDER BY oid) FROM members WHERE root = n.root),
      (SELECT string_agg(version, ',' ORDER BY attnum) FROM attributes WHERE attrelid = n.root)
    ), '/' ORDER BY n.name) FROM (SELECT DISTINCT name, root FROM named) n)))), 'hex'),
  'tables', ARRAY(
    SELECT (
      SELECT json_build_object(
        'root', m.json,
        'children', ARRAY(
          SELECT json FROM members WHERE root = m.root AND oid <> root ORDER BY oid),
        'columns', ARRAY(
          SELECT json FROM attributes WHERE attrelid = m.root AND NOT attisdropped))
      FROM members m WHERE m.root = named.root AND m.oid = m.root)
    FROM named ORDER BY position),
  'publication', (
    SELECT json_build_object(
      'is_complete', pubinsert AND pubupdate AND pubdelete AND pubtruncate AND NOT pubviaroot,
      'has_updates', pubupdate OR pubdelete,
      'is_paused', obj_description(publication.oid, 'pg_publication') IS NOT DISTINCT FROM 'paused',
      'is_owned', pg_has_role(pubowner, 'USAGE'),
      -- Only from version 18 is there a choice, and a need to make it.
      'omits_generated', to_jsonb(publication) ->> 'pubgencols' IS NOT DISTINCT FROM 'n',
      -- Through JSON, since version 14 has neither row filters nor column lists.
      'is_plain', NOT puballtables AND NOT EXISTS (
        SELECT FROM published r
        WHERE coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NOT NULL),
      'tables', ARRAY(
        SELECT json_build_object(
          'oid', c.oid::int8,
          'name', format('%s.%I', c.relnamespace::regnamespace, c.relname),
          'lacks_identity', EXISTS (
            SELECT FROM members m JOIN pg_class leaf ON leaf.oid = m.oid
            WHERE m.root = c.oid AND leaf.relkind = 'r' AND leaf.relpersistence = 'p'
              AND (leaf.oid = c.oid OR leaf.relispartition)
              AND NOT (m.json ->> 'can_be_published')::bool),
          'is_owned', pg_has_role(c.relowner, 'USAGE'))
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
