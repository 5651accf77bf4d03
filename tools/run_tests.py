"""Runs the tests, after setting up what they need. Further arguments go to pytest.

With --gpu it insists on a real GPU, and also runs the probe, `gpufma verify` and the benchmark.
"""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
MESA = ["mesa-vulkan-drivers", "libvulkan1"]


def say(message):
    print(f"run_tests: {message}", flush=True)


def succeeds(*command):
    return subprocess.run(command, cwd=ROOT, capture_output=True).returncode == 0


def apt_install(packages):
    """Whether that worked; it needs a Debian-like system, and root or sudo."""
    if not shutil.which("apt-get"):
        return False
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    if sudo and not shutil.which("sudo"):
        return False
    say(f"installing {' '.join(packages)} with apt-get")
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    subprocess.run([*apt, "update"])
    return (
        subprocess.run([*apt, "install", "-y", "--no-install-recommends", *packages]).returncode
        == 0
    )


def environment():
    """A Python with gpufma and the test tools: this one if it has them, else that of .venv."""
    if all(map(find_spec, ("gpufma", "gmpy2", "hypothesis", "psutil", "xdist"))):
        return sys.executable
    python = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not succeeds(sys.executable, "-c", "import ensurepip"):
        apt_install(["python3-venv"])
    if not python.exists():
        say(f"creating {VENV}")
        subprocess.run([sys.executable, "-m", "venv", VENV], check=True)
    subprocess.run([python, "-m", "pip", "install", "-q", "-e", ".[test]"], cwd=ROOT, check=True)
    return python


def has_adapter(python):
    return succeeds(python, "-c", "import gpufma; assert len(gpufma.devices()) > 1")


def main(arguments):
    python = environment()
    commands = [
        ["pytest", "-n", str(min(os.cpu_count(), 4)), *(a for a in arguments if a != "--gpu")]
    ]
    if "--gpu" in arguments:
        commands[0] += ["--gpufma-require=gpu", "--gpufma-device=gpu"]
        commands += [
            [*line.split(), "--device=gpu"]
            for line in ("gpufma probe", "gpufma verify", "tools.benchmark")
        ]
    elif not has_adapter(python):
        say("no adapter was found; trying Mesa's software driver")
        if not (apt_install(MESA) and has_adapter(python)):
            say("NO ADAPTER: NO SHADER WILL BE TESTED; `gpufma probe` says how to get one")
    if os.environ.get("CI") and "--gpu" not in arguments:
        commands[0].append("--gpufma-require=adapter")
    for command in commands:
        if status := subprocess.run([python, "-m", *command], cwd=ROOT).returncode:
            sys.exit(status)


main(sys.argv[1:])
