{% macro corrie__list_schemas(database) %}
  {{ return(run_query("select schema_name from information_schema.schemata")) }}
{% endmacro %}

{% macro corrie__check_schema_exists(information_schema, schema) %}
  {{ return(run_query(
    "select count(*) from information_schema.schemata where schema_name = " ~ corrie_name(schema)
  )) }}
{% endmacro %}

{% macro corrie__list_relations_without_caching(schema_relation) %}
  {% set sql %}
    select table_catalog, table_name, table_schema, if(table_type = 'VIEW', 'view', 'table')
    from information_schema.tables where table_schema = {{ corrie_name(schema_relation.schema) }}
  {% endset %}
  {{ return(run_query(sql)) }}
{% endmacro %}

{% macro corrie__get_columns_in_relation(relation) %}
  {% set sql %}
    select column_name, data_type from information_schema.columns
    where table_schema = {{ corrie_name(relation.schema) }}
      and table_name = {{ corrie_name(relation.identifier) }}
    order by ordinal_position
  {% endset %}
  {{ return(sql_convert_columns_in_relation(run_query(sql))) }}
{% endmacro %}

{% macro corrie__get_catalog(information_schema, schemas) %}
  {% set sql %}
    select
      table_catalog as table_database, table_schema, table_name, table_type,
      null::varchar as table_comment, null::varchar as table_owner,
      column_name, ordinal_position as column_index, data_type as column_type,
      null::varchar as column_comment
    from information_schema.tables
    join information_schema.columns using (table_catalog, table_schema, table_name)
    where table_schema in (
      {%- for schema in schemas %}{{ corrie_name(schema) }}{{ ", " if not loop.last }}{% endfor -%}
    )
  {% endset %}
  {{ return(run_query(sql)) }}
{% endmacro %}

{#- A temporary table lasts for one call, so those of snapshots and unit tests are real ones. -#}
{% macro corrie__create_table_as(temporary, relation, sql) -%}
  {%- set partition_by = config.get("partition_by") or [] -%}
  {%- set terms = [partition_by] if partition_by is string else partition_by -%}
  {%- if config.get("contract").enforced and not temporary %}
    {{- get_assert_columns_equivalent(sql) }}
  {%- endif %}
  create or replace table {{ relation }}
  {%- if terms and not temporary %} partitioned by ({{ terms | join(", ") }}){% endif %} as (
    {{ sql }}
  )
{%- endmacro %}

{% macro corrie__create_view_as(relation, sql) -%}
  {%- if config.get("contract").enforced %}{{ get_assert_columns_equivalent(sql) }}{% endif %}
  create or replace view {{ relation }} as (
    {{ sql }}
  )
{%- endmacro %}

{% macro corrie__post_snapshot(staging_relation) %}
  {% do adapter.drop_relation(staging_relation) %}
{% endmacro %}

{% macro corrie__current_timestamp() %}now(){% endmacro %}

{% macro corrie__snapshot_get_time() %}now()::timestamp{% endmacro %}

{% macro corrie__apply_grants(relation, grant_config, should_revoke) %}
  {% if grant_config %}
    {% do exceptions.raise_compiler_error("Leave `grants` out, and use `corrie grant add`.") %}
  {% endif %}
{% endmacro %}

{#- dbt's own sends COMMIT before the hooks that are outside the transaction. -#}
{% macro run_hooks(hooks, inside_transaction=True) %}
  {% for hook in hooks if hook.get("transaction") == inside_transaction %}
    {% set sql = render(hook.get("sql")) | trim %}
    {% if sql %}{% call statement() %}{{ sql }}{% endcall %}{% endif %}
  {% endfor %}
{% endmacro %}

{#- A name as the lake lists it, as a string of SQL. -#}
{% macro corrie_name(name) %}'{{ name | lower | replace("'", "''") }}'{% endmacro %}
