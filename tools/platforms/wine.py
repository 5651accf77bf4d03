"""Runs Windows Python under Wine, on the checkout. The arguments are those of `python`:

    python -m tools.platforms.wine -m gpufma probe

It sees the checkout, the current folder, the temporary folder and the GPUFMA_ variables. Wine calls
its D3D12 adapter a GPU, but that is lavapipe.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from . import chroot, windows
from .cache import installed, quietly

# Wine finds no D3D12 adapter without a display. Xvfb names a free one when it is ready.
# Wine keeps its server's socket in /run/user, so sessions that overlap each get their own.
_WITH_A_DISPLAY = """
cd "$1"; shift
mkdir -p "/run/user/$(id -u)"
mkfifo /run/display
Xvfb -nolisten tcp -nolisten unix -displayfd 3 3>/run/display >/dev/null 2>&1 &
read -r number </run/display
DISPLAY=:$number exec "$@"
"""


def path(place):
    """What Windows programs call a path of this machine."""
    return "Z:" + str(Path(place).resolve()).replace("/", "\\")


def _in_session(home, arguments, folders=(), **variables):
    environment = {
        "HOME": home,
        "VK_ICD_FILENAMES": "/usr/share/vulkan/icd.d/lvp_icd.json",
        "WINEDEBUG": "-all",
        # Wine's ucrtbase lacks functions that NumPy needs, and its HLSL compiler is not FXC.
        "WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe=;ucrtbase=n,b;d3dcompiler_47=n",
    }
    return chroot.command(
        ["sh", "-ec", _WITH_A_DISPLAY, "sh", Path.cwd(), *arguments],
        [home, Path.cwd(), Path(tempfile.gettempdir()), *folders],
        environment | variables,
    )


def _install_home(home):
    home.mkdir()
    quietly(*_in_session(home, ["sh", "-ec", "wine wineboot --init; wineserver --wait"]))


def python(*arguments, folders=(), **options):
    """As `subprocess.run`, for python.exe. It can also see `folders`."""
    installation = windows.python()
    home = installed("wine-home", "wineboot", _install_home)
    command = _in_session(
        home,
        ["wine", installation / "python.exe", *arguments],
        [installation, windows.CHECKOUT, *folders],
        WINEPATH=f"{path(installation)};{path(installation / 'Library' / 'bin')}",
        PYTHONPATH=path(windows.CHECKOUT),
        # Bytecode holds paths, so Windows must not share it with Linux.
        PYTHONPYCACHEPREFIX=path(home / "bytecode"),
        **{name: value for name, value in os.environ.items() if name.startswith("GPUFMA_")},
    )
    return subprocess.run(command, **options)


if __name__ == "__main__":
    sys.exit(python(*sys.argv[1:]).returncode)
