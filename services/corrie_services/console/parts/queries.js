// Names and text, written as SQL.

// Those that DuckDB does not take as a bare name.
export const RESERVED = `all analyse analyze and anti any array as asc asof asymmetric at authorization binary both by case
  cast check collate collation column columns concurrently constraint create cross default deferrable desc describe
  distinct do else end except false fetch for foreign freeze from full generated glob group having ilike in initially
  inner intersect into is isnull join lambda lateral leading left like limit map natural not notnull null offset on
  only or order outer overlaps pivot pivot_longer pivot_wider placing positional primary qualify references returning
  right select semi show similar some struct summarize symmetric table tablesample then to trailing true try_cast tuple
  union unique unpack unpivot using variadic verbose when where window with`.split(/\s+/);

/** A name as SQL needs it. */
export const quote = (name) =>
  /^[a-z_]\w*$/i.test(name) && !RESERVED.includes(name.toLowerCase()) ? name : `"${name.replaceAll('"', '""')}"`;

export const relation = (name) => name.split(".").map(quote).join(".");
export const literal = (text) => `'${text.replaceAll("'", "''")}'`;
export const someRowsOf = (source) => `select *\nfrom ${source}\nlimit 100`;
