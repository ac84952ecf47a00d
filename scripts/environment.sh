# Sourced by the other scripts: goes to the project's root and activates .venv, made on first use.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

if [ ! -x .venv/bin/python ]; then
  supported='import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))'
  for python in ${PYTHON:-python3 python3.13 python3.12 python3.11} ""; do
    [ -n "$python" ] || { echo "icl needs Python 3.11 to 3.13. Name one: PYTHON=python3.12" >&2; exit 1; }
    "$python" -c "$supported" 2>/dev/null && break
  done
  "$python" -m venv .venv
fi
export PATH="$PWD/.venv/bin:$PATH"
# Modules are compiled on first use and kept. Compiling all that is installed would take minutes.
unset PYTHONDONTWRITEBYTECODE

# install FILE: installs a requirements file, unless it is unchanged since the last time.
install() {
  local stamp=".venv/installed-${1//\//-}"
  if ! cat "$1" requirements.txt pyproject.toml | cmp -s - "$stamp"; then
    echo "Installing $1 into .venv ..." >&2
    python -m pip install --quiet --no-compile --requirement "$1" --editable .
    cat "$1" requirements.txt pyproject.toml > "$stamp"
  fi
}
