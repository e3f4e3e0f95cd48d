# A Docker daemon of our own, with base images made here so that none is pulled.

start_docker() {
  export DOCKER_HOST="unix://$TOOLS/docker.sock"
  export SYMBOLIZE_BASE_IMAGE=symbolize-ci-base SYMBOLIZE_GO_IMAGE=symbolize-ci-go
  export SYMBOLIZE_BUILD_NETWORK=host
  rm -f "$TOOLS/docker.pid"
  dockerd --host "$DOCKER_HOST" --data-root "$TOOLS/docker" --exec-root "$TOOLS/run" \
    --pidfile "$TOOLS/docker.pid" >"$TOOLS/docker.log" 2>&1 &
  DOCKERD=$!
  for _ in $(seq 120); do
    docker version >/dev/null 2>&1 && break
    sleep 0.5
  done
  docker version >/dev/null || { tail "$TOOLS/docker.log"; return 1; }
  docker image inspect "$SYMBOLIZE_GO_IMAGE" >/dev/null 2>&1 || make_base_images
}

make_base_images() {
  local root="$TOOLS/rootfs"
  rm -rf "$root"
  debootstrap --variant=minbase bookworm "$root" >/dev/null
  tar -C "$root" -c . | docker import - "$SYMBOLIZE_BASE_IMAGE"

  cp -aL "$(go env GOROOT)" "$root/usr/local/go"
  install -D /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs/ca-certificates.crt"
  tar -C "$root" -c . | docker import \
    --change "ENV PATH=/usr/local/go/bin:/usr/bin:/bin" \
    --change "ENV GOPROXY=$(go env GOPROXY)" --change "ENV GOSUMDB=$(go env GOSUMDB)" \
    - "$SYMBOLIZE_GO_IMAGE"
  rm -rf "$root"
}

# Podman gets a store of its own, and Docker's base images.
prepare_podman() {
  local folder="$TOOLS/podman"
  mkdir -p "$folder"
  export CONTAINERS_STORAGE_CONF="$folder/storage.conf" CONTAINERS_CONF="$folder/containers.conf"
  printf '[storage]\ndriver = "overlay"\ngraphroot = "%s/images"\nrunroot = "%s/run"\n' \
    "$folder" "$folder" >"$CONTAINERS_STORAGE_CONF"
  # By default it asks for more open files than a CI job may have.
  printf '[containers]\ndefault_ulimits = []\n' >"$CONTAINERS_CONF"
  for image in "$SYMBOLIZE_BASE_IMAGE" "$SYMBOLIZE_GO_IMAGE"; do
    podman image exists "$image" || docker save "$image" | podman load --quiet
  done
}

stop_docker() {
  if [ -n "${DOCKERD:-}" ] && kill "$DOCKERD"; then wait "$DOCKERD" || true; fi
}
