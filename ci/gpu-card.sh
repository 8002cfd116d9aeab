#!/usr/bin/env bash
# Builds the GPU kernels for this machine's card, and runs the tests, compute-sanitizer and the
# benchmark on it. It needs the toolkit, and a $PYTHON whose PyTorch sees the card.
#
#     ci/gpu-card.sh              with a network
#     ci/gpu-card.sh fetch DIR    on a machine with a network and the same Python, and then
#     ci/gpu-card.sh DIR          on one without
set -euo pipefail
python=${PYTHON:-python3}
repository=$(cd "$(dirname "$0")/.." && pwd)
tools=(ml_dtypes numpy pytest)

if [[ ${1:-} == fetch ]]; then
  mapfile -t needs < <("$python" -c 'import sys, tomllib
project = tomllib.load(open(sys.argv[1], "rb"))
print(*project["build-system"]["requires"], *project["project"]["dependencies"], sep="\n")
' "$repository/pyproject.toml")
  exec "$python" -m pip download --quiet --dest "${2:?fetch needs a folder}" \
    "${needs[@]}" "${tools[@]}" cmake
fi

index=()
[[ $# -eq 0 ]] || index=(--no-index --find-links "$(realpath "$1")")
backend=$("$python" -c 'import sys, torch
torch.cuda.is_available() or sys.exit("PyTorch sees no GPU.")
print("hip" if torch.version.hip else "cuda")')
if [[ $backend == cuda ]] && ! command -v compute-sanitizer >/dev/null; then
  echo "compute-sanitizer is not on PATH. It comes with the CUDA toolkit." >&2
  exit 2
fi

site=$(mktemp -d)
trap 'rm -rf "$site"' EXIT
MANYARCH_BUILD_VARIANTS=native,$backend-native \
  "$python" -m pip install --quiet --target "$site" "${index[@]}" "$repository" "${tools[@]}"
export PYTHONPATH=$site${PYTHONPATH:+:$PYTHONPATH}
cd "$repository"
"$python" -m manyarch info manyarch

tests=("$python" -m pytest -q -m gpu_card tests/gpu)
"${tests[@]}"
if [[ $backend == cuda ]]; then
  for tool in memcheck racecheck synccheck; do
    # PyTorch's cache would hide an overrun inside one large allocation.
    PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool "$tool" --error-exitcode 1 \
      --kernel-name kns=softmax_in_ "${tests[@]}" -k "widths or random or full_row"
  done
fi
"$python" benchmarks/gpu_softmax.py
