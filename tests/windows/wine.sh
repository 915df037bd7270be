#!/usr/bin/env bash
# Runs the Windows build of Tracer under Wine, on Debian.
#   wine.sh FOLDER install     makes Windows' Python and Node, with Tracer and its tests' needs
#   wine.sh FOLDER COMMAND...  runs a Windows command, on a network that has only loopback
set -euo pipefail
home=$(realpath -m "$1") && shift
cd "$(dirname "$0")/../.."

python=$home/python checkout=$home/prefix/drive_c/tracer
on_z() { echo "Z:${1//\//\\}"; }
export WINEPREFIX=$home/prefix WINEDEBUG=-all WINEDLLOVERRIDES="mscoree=;mshtml=" LC_ALL=C.UTF-8
export WINEPATH="$(on_z "$python");$(on_z "$python/Library/bin");$(on_z "$python/Scripts")"

# Python cannot start on the handles that Wine makes of a file, so the output goes through a pipe.
# Wine sees no process but its own, and they all end with the command.
windows() {
  cd "$checkout"
  unshare --net --pid --mount-proc --kill-child --map-root-user bash -o pipefail -c '
    ip link set lo up
    /usr/lib/wine/wineserver --persistent
    trap "/usr/lib/wine/wineserver --kill" EXIT
    /usr/lib/wine/wine64 wineboot >/dev/null 2>&1
    : | /usr/lib/wine/wine64 "$@" 2>&1 | cat' - "$@"
}

if [ "$1" != install ]; then
  windows "$@"
  exit
fi

packages=(wine wine64 binutils-mingw-w64-x86-64 iproute2)
if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
  sudo=$([ "$(id -u)" = 0 ] || echo sudo)
  $sudo apt-get update -qq
  $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
fi
[ -d "$python" ] ||
  micromamba create --quiet --yes --platform win-64 --prefix "$python" -c conda-forge python=3.12 pip nodejs=20
# Under Wine, the module that asks WMI crashes Python.
rm -f "$python/DLLs/_wmi.pyd"
"$UV" pip install --quiet --python .venv --python-platform x86_64-pc-windows-msvc --compile-bytecode \
  --target "$python/Lib/site-packages" -c constraints.txt \
  -r pyproject.toml --extra encryption --extra otlp --group dev editables hatchling
# shutil and Anthropic's SDK would use a function and socket options that Wine 8 lacks.
cat >"$python/Lib/site-packages/wine.pth" <<'END'
import _winapi; vars(_winapi).pop("CopyFile2", None)
import _socket; [vars(_socket).pop(f"TCP_KEEP{name}", None) for name in ("IDLE", "INTVL", "CNT")]
END

# The tests run in a copy, since pytest's caches hold the paths of one system.
rm -rf "$checkout" && mkdir -p "$checkout"
git ls-files -z --cached --others --exclude-standard | tar --null -T - -c | tar -x -C "$checkout"
windows winecfg -v win10
# Wheels that are built with Rust import a function that Wine 8 has under another name.
printf 'LIBRARY bcryptprimitives\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n' >"$home/random.def"
x86_64-w64-mingw32-ld --shared --entry 0 "$home/random.def" \
  -o "$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll"
# Only an installer that runs on Windows makes tracer.exe.
windows python -m pip install --quiet --no-index --no-deps --no-build-isolation --editable .
