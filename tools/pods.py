"""Kubernetes Pod objects as the API server returns them, for the tests and the fuzzer."""

from __future__ import annotations

from typing import Any

STARTED, ENDED = "2026-01-02T03:00:00Z", "2026-01-02T02:59:40Z"
PASSWORD = "hunter2-of-the-customer"


def container(
    name: str = "clusterd",
    image: str = "registry.example:5000/clusterd:v0.130.1",
    limit: str | None = "4Gi",
    restarts: int = 0,
    ended: str | None = None,
    is_looping: bool = False,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns a container's spec and its status. `ended` is the reason for its last end."""
    spec = {
        "args": ["--workers=4", "--scratch-directory=/scratch"],
        "env": [{"name": "PASSWORD", "value": PASSWORD}],
        "image": image,
        "name": name,
        "ports": [{"containerPort": 6878, "name": "internal-http", "protocol": "TCP"}],
        "resources": {"limits": {"memory": limit} if limit else {}, "requests": {"memory": "1Gi"}},
        "volumeMounts": [{"mountPath": "/scratch", "name": "scratch"}],
    }
    code = {"OOMKilled": 137, "Completed": 0}.get(ended or "", 1)
    last = {"exitCode": code, "finishedAt": ENDED, "message": PASSWORD, "reason": ended}
    waiting = {"waiting": {"message": "back-off 5m0s restarting", "reason": "CrashLoopBackOff"}}
    status = {
        "image": image,
        "lastState": {"terminated": last} if ended else {},
        "name": name,
        "ready": not is_looping,
        "restartCount": restarts,
        "state": waiting if is_looping else {"running": {"startedAt": STARTED}},
    }
    return spec, status


def pod(
    name: str, *containers: tuple[dict[str, Any], dict[str, Any]], namespace: str = "materialize"
) -> dict[str, Any]:
    specs, statuses = zip(*containers or [container()])
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "annotations": {"notes": f"name: other\nkind: Secret\n\n- {PASSWORD}\n---\n"},
            "creationTimestamp": "2026-01-01T00:00:00Z",
            "labels": {"app": "clusterd", "name": "a-label"},
            "name": name,
            "namespace": namespace,
            "resourceVersion": "81234",
        },
        "spec": {"containers": list(specs), "volumes": [{"emptyDir": {}, "name": "scratch"}]},
        "status": {
            "conditions": [{"lastProbeTime": None, "status": "True", "type": "Ready"}],
            "containerStatuses": list(statuses),
            "phase": "Running",
            "podIP": "10.0.0.7",
        },
    }
