{{ config(materialized="incremental", unique_key="trip_id") }}

select trip_id, pickup, district, fare + surcharge + tip as total
from {{ ref("paid_trips") }} left join {{ ref("zones") }} using (zone)
{% if is_incremental() %}
where pickup > (select max(pickup) from {{ this }})
{% endif %}
