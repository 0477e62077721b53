{{ config(materialized="table") }}

select pickup::date as day, district, count(*) as trips, sum(total) as revenue
from {{ ref("trips") }}
group by all
