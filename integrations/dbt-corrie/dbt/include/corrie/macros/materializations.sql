{#- Each model is one script, and so one commit or none. -#}

{% materialization table, adapter="corrie" %}
  {% call corrie_build("table") %}{{ get_create_table_as_sql(false, this, sql) }}{% endcall %}
  {{ return({"relations": [this.incorporate(type="table")]}) }}
{% endmaterialization %}


{% materialization view, adapter="corrie" %}
  {% call corrie_build("view") %}{{ get_create_view_as_sql(this, sql) }}{% endcall %}
  {{ return({"relations": [this.incorporate(type="view")]}) }}
{% endmaterialization %}


{% materialization seed, adapter="corrie" %}
  {% set seed, types = load_agate_table(), config.get("column_types") or {} %}
  {% do store_result("agate_table", response="OK", agate_table=seed) %}
  {% call corrie_build("table", adapter.columns_as_text(seed)) %}
    create or replace table {{ this }} as select
    {%- for name in seed.column_names %}
      cast(unnest(?::varchar[]) as {{ types.get(name) or adapter.convert_type(seed, loop.index0) }})
        as {{ adapter.quote(name) }}{{ "," if not loop.last }}
    {%- endfor %}
  {% endcall %}
  {{ return({"relations": [this.incorporate(type="table")]}) }}
{% endmaterialization %}


{% materialization incremental, adapter="corrie" %}
  {% set existing, staged = load_cached_relation(this), make_temp_relation(this) %}
  {% call corrie_build("table") %}
    {% if existing is none or existing.is_view or should_full_refresh() %}
      {{ get_create_table_as_sql(false, this, sql) }}
    {% else %}
      {% if config.get("contract").enforced %}{{ get_assert_columns_equivalent(sql) }}{% endif %}
      create temporary table {{ staged }} as (
        {{ sql }}
      );
      {% set columns, changes = corrie_schema_changes() %}
      {% for change in changes %}alter table {{ this }} {{ change }};{% endfor %}
      {% set strategy = config.get("incremental_strategy") or "default" %}
      {{ adapter.get_incremental_strategy_macro(context, strategy)({
        "target_relation": this,
        "temp_relation": staged,
        "unique_key": config.get("unique_key"),
        "dest_columns": columns,
        "incremental_predicates": config.get("predicates") or config.get("incremental_predicates"),
      }) }}
    {% endif %}
  {% endcall %}
  {{ return({"relations": [this.incorporate(type="table")]}) }}
{% endmaterialization %}


{% macro corrie__get_incremental_default_sql(arg_dict) %}
  {% set get_sql = get_incremental_merge_sql if arg_dict.unique_key else get_incremental_append_sql %}
  {{ return(get_sql(arg_dict)) }}
{% endmacro %}


{#- The columns to write, and the clauses of ALTER TABLE that `on_schema_change` asks for. -#}
{% macro corrie_schema_changes() %}
  {% set mode = incremental_validate_on_schema_change(config.get("on_schema_change")) %}
  {% set old = adapter.get_columns_in_relation(this) %}
  {% if mode == "ignore" %}{{ return((old, [])) }}{% endif %}
  {% set new = adapter.get_column_schema_from_query(get_empty_subquery_sql(sql)) %}
  {% set old_names = old | map(attribute="name") | map("lower") | list %}
  {% set new_names = new | map(attribute="name") | map("lower") | list %}
  {% set changes = [] %}
  {% for column in new if column.name | lower not in old_names %}
    {% do changes.append("add column " ~ adapter.quote(column.name) ~ " " ~ column.dtype) %}
  {% endfor %}
  {% for column in old if mode != "append_new_columns" and column.name | lower not in new_names %}
    {% do changes.append("drop column " ~ adapter.quote(column.name)) %}
  {% endfor %}
  {% if changes and mode == "fail" %}
    {% do exceptions.raise_compiler_error(
      "The columns of " ~ this ~ " have changed: " ~ changes | join(", ") ~
      ". Run it with --full-refresh, or choose another on_schema_change."
    ) %}
  {% endif %}
  {{ return((new, changes)) }}
{% endmacro %}


{#- Runs the caller's script between the model's hooks. It replaces a relation of the other type. -#}
{% macro corrie_build(type, bindings=none) %}
  {% set existing = load_cached_relation(this) %}
  {% do apply_grants(this, config.get("grants"), should_revoke=false) %}
  {% do run_hooks(pre_hooks, false) %}
  {% do run_hooks(pre_hooks, true) %}
  {% set script %}
    {% if existing and existing.type != type %}drop {{ existing.type }} {{ existing }};{% endif %}
    {{ caller() }}
  {% endset %}
  {% if bindings %}
    {% do adapter.add_query(script, bindings=bindings) %}
    {% set rows = bindings[0] | length %}
    {% call noop_statement("main", "INSERT " ~ rows, "INSERT", rows) %}{{ script }}{% endcall %}
  {% else %}
    {% call statement("main") %}{{ script }}{% endcall %}
  {% endif %}
  {% do run_hooks(post_hooks, true) %}
  {% do run_hooks(post_hooks, false) %}
{% endmacro %}
