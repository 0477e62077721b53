# docker compose up --detach --wait
# docker compose exec api corrie demo     # a tour, then tokens and JupyterLab's address
# Add --profile mlflow or --profile monitoring before `up` for the services at the end.
# Settings go in a file .env beside this one: see docs/operations.md.
name: corrie

x-corrie: &corrie
  build: &build
    context: .
    dockerfile: deploy/Dockerfile
    target: service
  init: true

x-lake: &lake
  env_file:
    - deploy/lake.env
    - { path: .env, required: false }
  extra_hosts: ["host.docker.internal:host-gateway"] # Docker Desktop has this name, Linux does not
  environment: &environment
    # Callers on the host get the public addresses. Those that come by the internal one get `minio`.
    CORRIE_INTERNAL_URL: ${CORRIE_INTERNAL_URL:-http://api:${CORRIE_PORT:-8470}}
    CORRIE_PUBLIC_URL: ${CORRIE_PUBLIC_URL:-http://127.0.0.1:${CORRIE_PORT:-8470}}
    CORRIE_S3_PUBLIC_ENDPOINT: ${CORRIE_S3_PUBLIC_ENDPOINT:-http://127.0.0.1:${CORRIE_S3_PORT:-9000}}
    CORRIE_NOTEBOOK_URL: ${CORRIE_NOTEBOOK_URL:-http://127.0.0.1:${CORRIE_NOTEBOOK_PORT:-8888}}
    CORRIE_MLFLOW_URL: ${CORRIE_MLFLOW_URL:-http://mlflow:5000}
    # In .env, these are meant for a client on the host.
    CORRIE_URL: ""
    CORRIE_URL_FILE: ""
    CORRIE_TOKEN: ""
    CORRIE_TOKEN_FILE: ""
    # Every setting can come from .env. These can also come from the shell.
    CORRIE_REQUESTS_PER_SECOND:
    CORRIE_SQL_SECONDS:
    CORRIE_SQL_MEMORY_BYTES:
    CORRIE_SQL_MAX_ROWS:
    CORRIE_SQL_WORKERS:
    CORRIE_LLM_URL:
    CORRIE_LLM_MODEL:
    CORRIE_LLM_API_KEY:
    CORRIE_LLM_WINDOW:
    CORRIE_LLM_REPLY_TOKENS:
    CORRIE_LLM_THINKING_TOKENS:
    CORRIE_EMBEDDING_URL:
    CORRIE_EMBEDDING_API_KEY:
    CORRIE_RERANK_URL:
    CORRIE_RERANK_API_KEY:
    CORRIE_OIDC_ISSUER:
    CORRIE_OIDC_AUDIENCE:
    CORRIE_OIDC_CLIENT_SECRET:
    CORRIE_OIDC_SCOPES:
    CORRIE_OIDC_SUBJECT_CLAIM:
    CORRIE_OIDC_GROUPS_CLAIM:
    CORRIE_OIDC_READER_GROUP:
    CORRIE_OIDC_WRITER_GROUP:
    CORRIE_OIDC_ADMIN_GROUP:
    HF_TOKEN:

x-often: &often
  interval: 5s
  timeout: 10s
  retries: 12
  start_period: 60s

services:
  # Generates each password on the first start, and keeps it after that.
  secrets:
    <<: *corrie
    command:
      [python, -m, corrie_services.local.passwords,
       /secrets/postgres, /secrets/s3-access-key, /secrets/s3-secret-key, /secrets/jupyter]
    volumes: [secrets:/secrets]

  minio:
    # Silo is the maintained fork of the MinIO server.
    image: ${CORRIE_MINIO_IMAGE:-pgsty/silo:RELEASE.2026-11-12T00-00-00Z@sha256:c20d112390b9a9ce8c11b8af95ad35bcaa62f4759663c09c936cd8d2b511f329}
    command: [server, /data, --address, "0.0.0.0:9000"]
    environment:
      MINIO_ROOT_USER_FILE: /secrets/s3-access-key
      MINIO_ROOT_PASSWORD_FILE: /secrets/s3-secret-key
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
      MINIO_PROMETHEUS_AUTH_TYPE: public # totals only, and open as the service's /metrics is
    ports: ["127.0.0.1:${CORRIE_S3_PORT:-9000}:9000"]
    volumes: [objects:/data, secrets:/secrets:ro]
    healthcheck:
      <<: *often
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:9000/minio/health/cluster"]
    depends_on:
      secrets: { condition: service_completed_successfully }
    restart: unless-stopped

  postgres:
    image: postgres:17.6-bookworm
    environment:
      POSTGRES_USER: corrie
      POSTGRES_DB: corrie
      POSTGRES_PASSWORD_FILE: /secrets/postgres
    volumes: [catalog:/var/lib/postgresql/data, secrets:/secrets:ro]
    healthcheck:
      <<: *often
      # Over TCP: during its first start the server answers on its socket alone, then restarts.
      test: [CMD, pg_isready, --dbname, "postgresql://corrie@127.0.0.1:5432/corrie"]
    depends_on:
      secrets: { condition: service_completed_successfully }
    restart: unless-stopped

  api:
    <<: [*corrie, *lake]
    command: [corrie, serve, --host, 0.0.0.0, --port, "${CORRIE_PORT:-8470}", --flight-port, "8815"]
    ports:
      - "127.0.0.1:${CORRIE_PORT:-8470}:${CORRIE_PORT:-8470}"
      - "127.0.0.1:${CORRIE_FLIGHT_PORT:-8815}:8815"
    volumes: [cache:/cache, secrets:/secrets:ro]
    healthcheck:
      <<: *often
      test:
        [CMD, python, -c, "import sys, urllib.request as u; u.urlopen(sys.argv[1])",
         "http://127.0.0.1:${CORRIE_PORT:-8470}/readyz"]
    depends_on:
      minio: { condition: service_healthy }
      postgres: { condition: service_healthy }
    restart: unless-stopped

  # Notebooks open the lake directly, as its owner: keep this token among admins.
  jupyter:
    <<: [*corrie, *lake]
    build: { <<: *build, target: notebook }
    command:
      [jupyter, lab, --no-browser, --ip, 0.0.0.0, --port, "8888",
       --ServerApp.root_dir, /notebooks, --ServerApp.log_level, WARN,
       --LabApp.news_url, "None", --LabApp.check_for_updates_class, jupyterlab.NeverCheckForUpdate]
    environment:
      <<: *environment
      CORRIE_OIDC_CLIENT_SECRET: "" # a notebook could show it in the browser
      JUPYTER_TOKEN: ${CORRIE_NOTEBOOK_TOKEN:-}
      JUPYTER_TOKEN_FILE: /secrets/jupyter
      MLFLOW_DISABLE_TELEMETRY: "true"
    ports: ["127.0.0.1:${CORRIE_NOTEBOOK_PORT:-8888}:8888"]
    volumes: [notebooks:/notebooks, cache:/cache, secrets:/secrets:ro]
    healthcheck:
      <<: *often
      test:
        [CMD, python, -c, "import sys, urllib.request as u; u.urlopen(sys.argv[1])",
         "http://127.0.0.1:8888/api"]
    depends_on:
      api: { condition: service_healthy }
    restart: unless-stopped

  # Makes MLflow's bucket, and keys for that bucket alone. MLflow never sees /secrets.
  mlflow-keys:
    <<: [*corrie, *lake]
    profiles: [mlflow]
    command: [python, -m, corrie_services.local.mlflow, /mlflow/credentials]
    volumes: [mlflow:/mlflow, secrets:/secrets:ro]
    depends_on:
      minio: { condition: service_healthy }

  # MLflow has no login: whoever reaches this port can read and replace every model.
  mlflow:
    profiles: [mlflow]
    build:
      context: .
      dockerfile: deploy/mlflow.Dockerfile
    init: true
    command:
      [mlflow, server, --host, 0.0.0.0, --port, "5000", --workers, "1",
       --allowed-hosts, "mlflow:5000,localhost:*,127.0.0.1:*",
       --backend-store-uri, "sqlite:////mlflow/mlflow.db",
       --artifacts-destination, "s3://corrie-mlflow"]
    environment:
      AWS_SHARED_CREDENTIALS_FILE: /mlflow/credentials
      AWS_DEFAULT_REGION: us-east-1
      AWS_EC2_METADATA_DISABLED: "true"
      MLFLOW_S3_ENDPOINT_URL: http://minio:9000
      MLFLOW_DISABLE_TELEMETRY: "true"
      MLFLOW_MODEL_CATALOG_URI: ""
      MLFLOW_ENABLE_AI_GATEWAY: "false"
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    ports: ["127.0.0.1:${CORRIE_MLFLOW_PORT:-5000}:5000"]
    volumes: [mlflow:/mlflow]
    healthcheck:
      <<: *often
      test:
        [CMD, python, -c, "import sys, urllib.request as u; u.urlopen(sys.argv[1])",
         "http://127.0.0.1:5000/health"]
    depends_on:
      mlflow-keys: { condition: service_completed_successfully }
    restart: unless-stopped

  prometheus:
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus]
    configs:
      - { source: api-address, target: /etc/corrie/api.yml }
    ports: ["127.0.0.1:${CORRIE_PROMETHEUS_PORT:-9090}:9090"]
    volumes: [./deploy/monitoring:/etc/prometheus:ro, metrics:/prometheus]
    healthcheck:
      <<: *often
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
    restart: unless-stopped

  # For looking only: it has no account, and so no password.
  grafana:
    profiles: [monitoring]
    image: grafana/grafana:12.1.1
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/corrie.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    ports: ["127.0.0.1:${CORRIE_GRAFANA_PORT:-3000}:3000"]
    volumes: [./deploy/monitoring/grafana:/etc/grafana/provisioning:ro]
    healthcheck:
      <<: *often
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
    depends_on:
      prometheus: { condition: service_healthy }
    restart: unless-stopped

configs:
  # Here and not in prometheus.yml, because the port is a variable.
  api-address:
    content: |
      - targets: ["api:${CORRIE_PORT:-8470}"]

volumes:
  cache:
  catalog:
  metrics:
  mlflow:
  notebooks:
  objects:
  secrets:
