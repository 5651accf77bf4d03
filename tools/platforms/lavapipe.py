"""Mesa 26.2's lavapipe, which fuses `fma` as a GPU does. Run alone, it prints the driver's file."""

from .cache import conda_forge, installed

_PACKAGE = "mesa-lavapipe=26.2"


def manifest():
    folder = installed("mesa-26.2", _PACKAGE, lambda folder: conda_forge(folder, _PACKAGE))
    return next(folder.glob("share/vulkan/icd.d/lvp_icd*.json"))


if __name__ == "__main__":
    print(manifest())
