#!/usr/bin/env bash
# Installs the system tools that the nox sessions use, on x86-64 Debian 12 with micromamba.
#
#     ci/install-tools.sh            for lint, tests, matrix and sanitize
#     ci/install-tools.sh cross      and for cross
#     ci/install-tools.sh downstream and for downstream
#     ci/install-tools.sh wheels     and for wheels, where no image can be pulled
set -euo pipefail
here=$(dirname "$0")
tools=${CROSS_TOOLS:-/opt/cross-tools}
mkdir -p "$tools"

debian() { apt-get install -qq -y --no-install-recommends "$@" >/dev/null; }

conda_forge() {
  local prefix=$tools/$1
  shift
  [[ -d $prefix ]] ||
    micromamba create --quiet --yes --prefix "$prefix" --override-channels -c conda-forge "$@"
}

mirror() { awk '/^URIs/ {print $2; exit}' /etc/apt/sources.list.d/debian.sources; }

# conda-forge and PyPI have no NumPy for these families. Debian's packages are only unpacked.
debian_python() {
  local root=$tools/python-$1 architecture=$2
  [[ -d $root ]] && return
  rm -rf "$root.part"
  mmdebstrap --quiet --variant=extract --architectures="$architecture" --skip=check/qemu \
    --include=libpython3-dev,libstdc++6,python3,python3-numpy \
    bookworm "$root.part" "$(mirror)"
  # What their install scripts would have done.
  find "$root.part" -lname '/*' -printf '%l\0%p\0' | while read -rd '' to && read -rd '' link; do
    ln -sfnr "$root.part$to" "$link"
  done
  (cd "$root.part"/usr/lib/*-linux-gnu && ln -sf blas/* lapack/* .)
  (cd "$root.part/usr/include" && cp ./*-linux-gnu/python3.*/pyconfig.h python3.*/)
  mv "$root.part" "$root"
}

apt-get update -qq
debian ccache clang-19 cmake g++ git lld-19 llvm-19 make musl-tools patch qemu-user sccache \
  g++-1{1,2}-aarch64-linux-gnu gcc-12-{powerpc64le,riscv64,s390x}-linux-gnu \
  libc6-dev-{ppc64el,riscv64,s390x}-cross g++-mingw-w64-x86-64-posix
conda_forge python-aarch64 --platform linux-aarch64 python=3.11
conda_forge linters actionlint shellcheck
bash "$here/gpu-toolkits.sh" 13.0

for group in "$@"; do
  case $group in
  cross)
    debian g++-12-{powerpc64le,riscv64,s390x}-linux-gnu mmdebstrap \
      wine wine64
    conda_forge python-windows --platform win-64 python=3.11
    debian_python ppc64le ppc64el
    debian_python s390x s390x
    ;;
  downstream)
    debian libomp-19-dev
    ;;
  wheels)
    debian mmdebstrap podman runc
    bash "$here/local-image.sh" "$(mirror)"
    ;;
  *)
    echo "$0: no such group: $group" >&2
    exit 2
    ;;
  esac
done
