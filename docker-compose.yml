# docker compose up                                          the demo
# PLANT_FILE=mine.yaml docker compose up                     your own plant
# docker compose run --rm setup exotherm deploy logins       the links, the endpoint and the logins
# docker compose exec twin exotherm trust THUMBPRINT         let a client such as UaExpert in
# docs/deploy.md has the rest.
name: exotherm

x-confined: &confined
  user: "1000:1000"
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  logging: { driver: local }

x-exotherm: &exotherm
  <<: *confined
  build: .
  init: true
  read_only: true
  tmpfs: [/tmp]
  depends_on: &after-setup
    setup: { condition: service_completed_successfully }

x-health: &health
  interval: 30s
  timeout: 20s
  retries: 3
  start_period: 180s # the first start compiles the model

x-history: &history
  EXOTHERM_HISTORY__INFLUX__URL: http://influxdb:8086
  EXOTHERM_HISTORY__INFLUX__BUCKET: exotherm

services:
  # Makes the passwords and certificates, and puts into each volume the plant and the secrets of its service alone.
  setup:
    <<: *exotherm
    command: [exotherm, deploy, setup]
    hostname: exotherm
    restart: "no"
    depends_on: {}
    network_mode: none
    environment:
      EXOTHERM_PORT:
      EXOTHERM_HTTP_PORT:
      GRAFANA_PORT:
    volumes:
      - twin:/srv/volumes/twin
      - interlock:/srv/volumes/interlock
      - supervisor:/srv/volumes/supervisor
      - console:/srv/volumes/console
      - influxdb-secrets:/srv/volumes/influxdb
      - grafana-secrets:/srv/volumes/grafana
      - type: bind
        source: ${PLANT_FILE:-./configs/plants/reactor.yaml}
        target: /srv/plant.yaml
        read_only: true
        bind: { create_host_path: false }

  twin:
    <<: *exotherm
    # The demo at first; from then on the saved plant resumes, so that no restart clears a trip.
    command:
      - sh
      - -c
      - >-
        test -e twin/journal.sqlite || set -- --scenario "$$(cat first-scenario)" --mode auto --wait-for-supervisor;
        exec exotherm twin --host 0.0.0.0 "$$@"
    environment: *history
    volumes: ["twin:/srv/state"]
    networks: [plant, history]
    ports: ["127.0.0.1:${EXOTHERM_PORT:-4840}:4840"]
    # Compose stops a service before those that it depends on, and a twin that outlived its interlock would trip.
    depends_on:
      <<: *after-setup
      interlock: { condition: service_started }
      supervisor: { condition: service_started }
      influxdb: { condition: service_started }
    healthcheck:
      <<: *health
      test: [CMD, exotherm, deploy, health, twin]

  interlock:
    <<: *exotherm
    command: [exotherm, interlock]
    environment:
      EXOTHERM_HOST: twin
    volumes: ["interlock:/srv/state"]
    networks: [plant]
    healthcheck:
      <<: *health
      test: [CMD, exotherm, deploy, health, interlock]

  supervisor:
    <<: *exotherm
    command: [exotherm, supervisor]
    environment:
      EXOTHERM_HOST: twin
      ANTHROPIC_API_KEY: # from the shell or .env, if it is set there
      EXOTHERM_MODEL__NAME:
      EXOTHERM_MODEL__MONTHLY_BUDGET_USD:
    volumes: ["supervisor:/srv/state"]
    networks: [plant]
    healthcheck:
      <<: *health
      test: [CMD, exotherm, deploy, health, supervisor]

  console:
    <<: *exotherm
    command: [exotherm, console, --listen, 0.0.0.0, --plain-http]
    environment:
      EXOTHERM_HOST: twin
    volumes: ["console:/srv/state"]
    networks: [plant]
    ports: ["127.0.0.1:${EXOTHERM_HTTP_PORT:-8080}:8080"]
    healthcheck:
      <<: *health
      test: [CMD, exotherm, deploy, health, console]

  # It holds the true state, so it is on a network that the supervisor is not.
  influxdb:
    <<: *confined
    image: influxdb:2.9.1
    environment:
      DOCKER_INFLUXDB_INIT_MODE: setup
      DOCKER_INFLUXDB_INIT_USERNAME: admin
      DOCKER_INFLUXDB_INIT_PASSWORD_FILE: /docker-entrypoint-initdb.d/admin-password
      DOCKER_INFLUXDB_INIT_ORG: exotherm
      DOCKER_INFLUXDB_INIT_BUCKET: exotherm
      DOCKER_INFLUXDB_INIT_RETENTION: 30d
      INFLUXD_REPORTING_DISABLED: "true"
    volumes:
      # Without nocopy, the still empty volume would take on the owner of the image's folder, which is root.
      - type: volume
        source: influxdb-secrets
        target: /docker-entrypoint-initdb.d
        read_only: true
        volume: { nocopy: true }
      - influxdb-data:/var/lib/influxdb2
      - influxdb-config:/etc/influxdb2
    networks: [history]
    depends_on: *after-setup
    healthcheck:
      <<: *health
      test: [CMD, influx, ping, --host, "http://127.0.0.1:8086"]

  grafana:
    <<: *confined
    image: grafana/grafana:13.2.3
    user: "1000:0" # the owner of its secrets, in the group of the image's folders
    entrypoint: [sh, -c, "set -a && . /srv/secrets/.env && exec /run.sh"]
    environment:
      <<: *history
      GF_SECURITY_ADMIN_PASSWORD__FILE: /srv/secrets/admin-password
      GF_DASHBOARDS_MIN_REFRESH_INTERVAL: 1s
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /srv/secrets/dashboards/process.json
      GF_PATHS_PROVISIONING: /srv/secrets/provisioning # the set-up writes it, with the dashboards of the plant
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_AUTO_UPDATE: "false" # or each start would replace the image's InfluxDB plugin
    volumes:
      - grafana-secrets:/srv/secrets:ro
      - grafana-data:/var/lib/grafana
    networks: [history]
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    depends_on: *after-setup
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

networks:
  plant:
  history:

volumes:
  twin:
  interlock:
  supervisor:
  console:
  influxdb-secrets:
  influxdb-data:
  influxdb-config:
  grafana-secrets:
  grafana-data:
