"""Installs what the legs need, once, in the folder where .ci/run keeps its tools."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpufma-ci"
AS_ROOT = [] if os.geteuid() == 0 else ["sudo"]


def program(name, remedy):
    # Debian keeps sbin off the PATH of ordinary users.
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    return found or sys.exit(f"{name} is missing; {remedy}")


def quietly(*command):
    """Shows the command's output only if it fails."""
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    if done.returncode:
        output = done.stdout.decode(errors="replace")[-4000:]
        sys.exit(f"{output}\nfailed: {' '.join(map(str, command))}")


def conda_forge(folder, *arguments):
    micromamba = program("micromamba", "put it on PATH, to install programs from conda-forge")
    channel = ("--override-channels", "--channel=conda-forge")
    quietly(micromamba, "create", "--yes", "--prefix", folder, *channel, *arguments)


def installed(name, recipe, install):
    """The folder that `install` fills. It is made anew if `recipe` changes."""
    folder, receipt = CACHE / name, CACHE / f"{name}.receipt"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder.is_dir() and receipt.is_file() and receipt.read_text() == repr(recipe)):
            print(f"installing {folder}", file=sys.stderr, flush=True)
            # The receipt goes first and comes last, so an interrupted install has none.
            receipt.unlink(missing_ok=True)
            if folder.exists():
                quietly(*AS_ROOT, "rm", "-rf", "--one-file-system", folder)
            install(folder)
            receipt.write_text(repr(recipe))
    return folder


def write_checked(path, content, sha256):
    found = hashlib.sha256(content).hexdigest()
    if found != sha256:
        sys.exit(f"the download of {path.name} has the SHA-256 {found}, not {sha256}")
    path.write_bytes(content)
