# The real tools that the tests run against. Go, Rust, Node.js and micromamba must be on PATH.
TOOLS=${SYMBOLIZE_CI_TOOLS:-/var/tmp/symbolize-ci}

DEBIAN_PACKAGES=(
  binutils chromium clang-19 curl debootstrap debuginfod docker.io dwz elfutils fonts-dejavu-core
  g++ g++-aarch64-linux-gnu git graphviz iptables libc6-dbg libgoogle-perftools4 libjemalloc-dev
  libjemalloc2 linux-perf lld llvm llvm-19 mold nginx-light openssl patchelf podman procps
  qemu-user-static tinyproxy unzip zip zstd
  firefox-esr webkit2gtk-driver xauth xvfb
  libabsl-dev libgoogle-glog-dev libclang-rt-19-dev pkg-config
)

install_tools() {
  mkdir -p "$TOOLS/bin"
  export PATH="$TOOLS/bin:$PATH"

  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends \
    "${DEBIAN_PACKAGES[@]}" >/dev/null

  local pprof_version
  pprof_version=$(sed -n 's/^ARG PPROF_VERSION=//p' templates/Dockerfile)
  GOBIN="$TOOLS/bin" go install "github.com/google/pprof@$pprof_version"

  if [ ! -x "$TOOLS/bin/aws" ]; then
    python3 -m venv "$TOOLS/s3"
    "$TOOLS/s3/bin/pip" install --quiet awscli 'moto[server]'
    ln -sf "$TOOLS/s3/bin/moto_server" "$TOOLS/s3/bin/aws" "$TOOLS/bin/"
  fi

  install_python oldest python=3.9
  install_python newest 'python>=3.15'
  export SYMBOLIZE_OLDEST_PYTHON="$TOOLS/oldest/bin/python3"
  export SYMBOLIZE_NEWEST_PYTHON="$TOOLS/newest/bin/python3"

  # Go's table of lines changed its layout in 1.20, and moved in 1.26.
  install_go 1.18
  install_go 1.20
  export SYMBOLIZE_GO_1_18="$TOOLS/go1.18/bin/go" SYMBOLIZE_GO_1_20="$TOOLS/go1.20/bin/go"
}

install_go() {
  [ -x "$TOOLS/go$1/bin/go" ] ||
    micromamba create --yes --quiet --prefix "$TOOLS/go$1" --channel conda-forge "go-nocgo=$1"
}

install_python() {
  [ -x "$TOOLS/$1/bin/python3" ] ||
    micromamba create --yes --quiet --prefix "$TOOLS/$1" --channel conda-forge "$2" pip
}
