# Debian's arm64 Python, unpacked and not installed, behind a script that runs it under qemu.

install_arm64_python() {
  local root="$TOOLS/arm64"
  export SYMBOLIZE_ARM64_PYTHON="$root/usr/bin/python3-qemu"
  [ -x "$SYMBOLIZE_ARM64_PYTHON" ] && return

  rm -rf "$root"
  mkdir -p "$root/apt/lists/partial" "$root/apt/archives/partial"
  touch "$root/apt/status"
  local apt=(
    apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User=root
    -o Dir::State="$root/apt" -o Dir::State::status="$root/apt/status" -o Dir::Cache="$root/apt"
  )
  "${apt[@]}" update
  # Any Debian has libstdc++6, since apt needs it. So does protobuf's native code.
  "${apt[@]}" install --yes --download-only --no-install-recommends python3 libstdc++6 >/dev/null
  for package in "$root"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
  rm -rf "$root/apt"

  # With -0, sys.executable is this script, so that Python's own children run under qemu too.
  cat >"$SYMBOLIZE_ARM64_PYTHON" <<END
#!/bin/sh
exec $(command -v qemu-aarch64-static) -L "$root" -0 "\$0" "$root/usr/bin/python3" "\$@"
END
  chmod +x "$SYMBOLIZE_ARM64_PYTHON"
}
