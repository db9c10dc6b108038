-- What the analysis needs to know of the relations, functions, operators, types and collations with
-- the ids in $1 to $5.
SELECT json_build_object(
  'relations', (
    SELECT coalesce(json_object_agg(oid, json_build_object(
      'name', format('%s.%I', relnamespace::regnamespace, relname),
      'is_visible', pg_table_is_visible(oid),
      'has_row_security', relrowsecurity,
      'view', (SELECT ev_action::text FROM pg_rewrite WHERE ev_class = c.oid AND ev_type = '1' AND relkind = 'v'
        AND relpersistence <> 't' AND c.oid >= 16384),
      'columns', ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum)
    )), '{}') FROM pg_class c WHERE oid = ANY ($1::oid[])),
  'functions', (
    SELECT coalesce(json_object_agg(p.oid, json_build_object(
      'name', proname,
      'volatility', provolatile,
      'language', (SELECT lanname FROM pg_language WHERE oid = prolang),
      'changes_session', prosecdef OR proconfig IS NOT NULL,
      'is_temporary', pronamespace = pg_my_temp_schema(),
      'source', CASE WHEN p.oid >= 16384 THEN prosrc ELSE '' END,
      'head', CASE WHEN p.oid >= 16384 AND prokind = 'f' THEN format('%I(%s) RETURNS %s',
        proname, pg_get_function_arguments(p.oid), pg_get_function_result(p.oid)) END,
      'body', CASE WHEN p.oid >= 16384 THEN prosqlbody::text END,
      'defaults', CASE WHEN p.oid >= 16384 THEN proargdefaults::text END,
      'steps', ARRAY(
        SELECT step::int8 FROM pg_aggregate,
          unnest(ARRAY[aggtransfn, aggfinalfn, aggcombinefn, aggmtransfn, aggminvtransfn, aggmfinalfn]::oid[]) step
        WHERE aggfnoid = p.oid AND p.oid >= 16384 AND step <> 0)
    )), '{}') FROM pg_proc p
    WHERE p.oid = ANY ($2::oid[] || ARRAY(SELECT oprcode::oid FROM pg_operator WHERE oid = ANY ($3::oid[])))),
  'operators', (
    SELECT coalesce(json_object_agg(oid, json_build_object(
      'sql', format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname),
      'function', oprcode::oid::int8
    )), '{}') FROM pg_operator WHERE oid = ANY ($3::oid[])),
  'types', (
    SELECT coalesce(json_object_agg(t.oid, json_build_object(
      'sql', format('%s.%I', t.typnamespace::regnamespace, t.typname),
      'is_text', t.typcategory = 'S' AND t.typlen = -1,
      -- Dates and times, and what can hold one or a name from the catalog.
      'has_moving_input', t.typcategory IN ('D', 'R', 'C') OR t.typname ~ '^_?reg'
        OR EXISTS (SELECT FROM pg_type e WHERE e.oid = t.typelem AND e.typcategory IN ('D', 'R', 'C'))
    )), '{}') FROM pg_type t WHERE t.oid = ANY ($4::oid[])),
  'collations', (
    SELECT coalesce(json_object_agg(oid, json_build_object(
      'sql', format('%s.%I', collnamespace::regnamespace, collname),
      'is_deterministic', collisdeterministic
    )), '{}') FROM pg_collation WHERE oid = ANY ($5::oid[]))
)::text
