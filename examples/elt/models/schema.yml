sources:
  - name: raw
    tables:
      - name: trips

models:
  - name: trips
    columns:
      - name: trip_id
        data_tests: [unique, not_null]
      - name: district
        data_tests: [not_null]
