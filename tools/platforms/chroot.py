"""A Debian 13 system in a folder. It has Wine 10, and leaves the machine's own Mesa alone."""

import os

from .cache import AS_ROOT, installed, program, quietly

_RELEASE = "trixie"
_PACKAGES = ("wine", "wine64", "xvfb", "mesa-vulkan-drivers", "libvulkan1")
# Mounts exist only in this namespace, so deleting the folder can never reach through one.
# Every process in it ends with the first, the Wine and X servers included.
_ISOLATED = (*AS_ROOT, "unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc")
_ENTER = """
root=$1; shift
mount -t proc proc "$root/proc"
mount --rbind /dev "$root/dev"
mount -t tmpfs tmpfs "$root/run"
while [ "$1" != -- ]; do mkdir -p "$root$1"; mount --bind "$1" "$root$1"; shift; done; shift
user=$1; shift
chroot --userspec="$user" "$root" env -i PATH=/usr/sbin:/usr/bin LANG=C.UTF-8 "$@"
"""


def _entering(root, user, folders):
    # A folder that was mounted later would hide those within it.
    return [*_ISOLATED, "sh", "-ec", _ENTER, "sh", root, *sorted(set(folders)), "--", user]


def _install(root):
    debootstrap = program("debootstrap", "install it with `apt-get install debootstrap`")
    quietly(*_ISOLATED, debootstrap, "--variant=minbase", _RELEASE, root)
    apt = [*_entering(root, "0:0", []), "DEBIAN_FRONTEND=noninteractive", "apt-get", "-y"]
    quietly(*apt, "update")
    unsynced = "-oDPkg::Options::=--force-unsafe-io"
    quietly(*apt, unsynced, "install", "--no-install-recommends", *_PACKAGES)
    quietly(*apt, "clean")


def command(arguments, folders, environment):
    """The command line that runs `arguments` there, with `folders` at their usual paths."""
    root = installed("debian-13", (_RELEASE, _PACKAGES), _install)
    variables = [f"{name}={value}" for name, value in environment.items()]
    return [*_entering(root, f"{os.getuid()}:{os.getgid()}", folders), *variables, *arguments]
