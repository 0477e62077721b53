{{ config(materialized="view") }}

select trip_id, pickup, zone, fare, tip from {{ source("raw", "trips") }} where fare > 0
