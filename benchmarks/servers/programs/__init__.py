"""The programs, one in each module."""

from __future__ import annotations

from benchmarks.servers.programs import (
    caddy,
    influxdb,
    mysql,
    nats,
    nginx,
    rclone,
    traefik,
    victoria,
)
from benchmarks.servers.server import Server

PROGRAMS: dict[str, type[Server]] = {
    "caddy": caddy.Caddy,
    "influxdb": influxdb.InfluxDB,
    "mysql": mysql.MySQL,
    "nats": nats.Nats,
    "nginx": nginx.Nginx,
    "rclone": rclone.Rclone,
    "traefik": traefik.Traefik,
    "victoria": victoria.VictoriaMetrics,
}
