#!/usr/bin/env bash
# One day's ELT on a branch. Main gets all of it as one commit, or none if a step fails.
#   CORRIE_URL=... CORRIE_TOKEN=... examples/elt/daily.sh BRANCH FOLDER
# FOLDER holds CSV files like the demo's trips.csv. The token is a writer's.
set -euo pipefail
export BRANCH=$1
project=$(dirname "$0")

corrie branch create "$BRANCH"

# Land the files as they came, and load those that the table has not seen.
corrie files put landing "$2" --ref "$BRANCH"
corrie table import raw.trips "corrie://landing@$BRANCH/" --mode append --new-files --ref "$BRANCH"

# Transform and check.
dbt build --project-dir "$project" --profiles-dir "$project"

corrie branch merge "$BRANCH"
