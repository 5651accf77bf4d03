"""`gpufma shader`: every target, and NoContraction on raw Vulkan."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import oracle
import pytest
from support import ROOT, command, missing, tool

import gpufma
from gpufma.diagnostics.no_contraction import CANARY
from gpufma.export import naga, spirv
from gpufma.ops import PUBLIC
from gpufma.testing import assert_same_bits

pytestmark = pytest.mark.usefixtures("in_a_folder")

OURS = list(PUBLIC)

EVERY = """
import gpufma as g

def every(a, b, c):
    x = (g.DoubleWord(a.astype("f4")) / b + c).astype(a.dtype)
    x = g.fmin(g.floor(x), g.rint(g.fmax(g.sqrt(a), g.copysign(-b, abs(c)))))
    return g.fma_relu(*g.two_sum(x, a), c), (a <= b) | g.isnan(x) & g.isfinite(c)
"""


def check(*line):
    done = subprocess.run([tool(line[0]), *line[1:]], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def check_file(path):
    if path.suffix == ".spv":
        check("spirv-val", "--target-env", "vulkan1.1", path)
    elif path.suffix == ".glsl":
        check("glslangValidator", "-S", "comp", path)
    elif path.suffix == ".hlsl":
        for entry in re.findall(r"^void (\w*main)\(", path.read_text(), re.MULTILINE):
            check("glslangValidator", "-D", "-V", "-S", "comp", "-e", entry, "-o", "hlsl.out", path)
    elif path.suffix == ".metal":
        assert "[[buffer(1)]]" in path.read_text() and "fake" not in path.read_text()
    else:
        check("naga", path)


@pytest.mark.parametrize("extension", ["wgsl", "spv", "metal", "hlsl", "glsl"])
def test_every_function_translates(fmt, extension):
    tool("naga")
    names = OURS + ["DoubleWord"] * (fmt.width > 16)
    path = Path(f"out.{extension}")
    if extension == "glsl":  # which has one entry point, so a kernel holds them all
        Path("every.py").write_text(EVERY)
        names = ["every:every"]
    groups = [names]
    if extension == "metal":  # which has few slots for buffers
        groups = [OURS[k : k + 7] for k in range(0, len(OURS), 7)]
        groups += [["add multiply divide sqrt", f"--dtype dw{fmt}"]] * (fmt.width > 16)
    for group in groups:
        command(f"shader --dtype {fmt} {' '.join(group)} -o {path}")
        check_file(path)


@pytest.mark.parametrize("extension", ["metal", "hlsl", "glsl"])
@pytest.mark.parametrize("options", ["--dtype float64 --variant native", "--variant widened"])
def test_hardware_float64_is_refused_where_it_cannot_be_written(options, extension):
    assert "hardware float64" in command(f"shader fma {options} -o x.{extension}", 1)
    assert not list(Path().iterdir())


def test_too_many_buffers_are_refused_for_metal():
    assert "slots for 29" in command(f"shader {' '.join(OURS)} -o x.metal", 1)


@pytest.mark.parametrize(
    ("dtype", "variant"), [("float16", "widened"), ("bfloat16", "widened"), ("float32", "native")]
)
@pytest.mark.parametrize("extension", ["spv", "metal", "hlsl", "glsl"])
def test_hardware_variants_come_with_their_siblings(dtype, variant, extension):
    tool("naga")
    command(f"shader two_prod --dtype {dtype} --variant {variant} -o out.{extension}")
    for name in ("out", "out.canary", "out.emulated"):
        check_file(Path(f"{name}.{extension}"))


def test_no_contraction_is_on_all_arithmetic():
    tool("naga")
    layout = command("shader fma two_sum multiply --dtype float64 --variant native -o out.spv")
    assert "storage, read_write: fma_f64_output0, float64" in layout
    text = check("spirv-dis", "--raw-id", "out.spv")
    arithmetic = re.findall(r"(%\d+) = (?:OpF(?:Add|Sub|Mul|Div|Negate) |OpExtInst .* Fma )", text)
    assert " Fma " in text and sorted(arithmetic) == sorted(
        re.findall(r"OpDecorate (%\d+) NoContraction", text)
    )


def test_decorating_a_users_module():
    decorated = CANARY.read_bytes()
    plain = spirv.remove_no_contraction(decorated)
    Path("own.spv").write_bytes(plain)
    for _ in range(2):
        command("shader own.spv -o own.spv")
        assert Path("own.spv").read_bytes() == decorated != plain
    swapped = np.frombuffer(plain, "<u4").astype(">u4").tobytes()
    assert (
        spirv.add_no_contraction(swapped) == np.frombuffer(decorated, "<u4").astype(">u4").tobytes()
    )
    for length in range(4, len(plain)):
        with pytest.raises(ValueError, match=r"truncated|damaged"):
            spirv.add_no_contraction(plain[:length])
    Path("own.spv").write_text("#version 450")
    assert "not a SPIR-V module" in command("shader own.spv -o other.spv", 1)


def test_the_shipped_canary_is_current():
    if check("naga", "--version").strip() != naga.VERSION:
        missing(f"naga {naga.VERSION}")
    subprocess.run([sys.executable, ROOT / "tools" / "build_canary.py", "--check"], check=True)


@pytest.fixture
def on_vulkan(gpufma_device):
    if gpufma_device.backend != "Vulkan":
        pytest.skip("needs a Vulkan adapter")
    try:
        from gpufma.diagnostics import vulkan
    except ImportError:
        missing("gpufma[vulkan]")
    return lambda path, *arrays: vulkan.run(
        gpufma_device.name, Path(path).read_bytes(), arrays, len(arrays[0])
    )


def test_the_decoration_saves_two_sum_on_lavapipe(gpufma_device, on_vulkan):
    if "llvmpipe" not in gpufma_device.name:
        pytest.skip("other drivers may keep TwoSum anyway")
    found = gpufma.probe(gpufma_device).devices[0]["no_contraction"]
    assert found["vulkan"] == {"plain": False, "decorated": True}
    assert found["wgpu"] == {"plain": False, "decorated": False}

    tool("naga")
    command("shader fast_two_sum --variant native -o sum.spv")
    Path("plain.spv").write_bytes(spirv.remove_no_contraction(Path("sum.spv").read_bytes()))
    assert b"runtime_zero" not in Path("sum.spv").read_bytes()
    a, b = np.full(64, 1, "f4"), np.full(64, 2.0**-30, "f4")
    assert_same_bits(on_vulkan("sum.spv", a, b, a, a)[3], b)


def test_a_vulkan_program_switches_as_we_do(gpufma_device, on_vulkan, fmt):
    tool("naga")
    if fmt.width == 64 and "shader-f64" not in gpufma_device.wgpu_device.features:
        pytest.skip("the native module needs f64")
    command(f"shader fma --dtype {fmt} --variant native -o fma.spv")
    ((passed,),) = on_vulkan("fma.canary.spv", np.zeros(1, "u4"))
    if fmt.width > 16:
        assert passed == gpufma.probe(gpufma_device).devices[0]["formats"][fmt.name]["fused"]
    operands = oracle.hard(fmt).view(fmt.bits)
    for path in ["fma.emulated.spv"] + ["fma.spv"] * passed:
        result = on_vulkan(path, *operands, operands[0])[3]
        assert_same_bits(result.view(fmt.dtype), oracle.expected("fma", fmt, "nearest_even"))


def test_errors(monkeypatch):
    assert "module:kernel" in command("shader sum", 1)
    assert "cannot load" in command("shader no_such_module:f", 1)
    assert "unknown dtype" in command("shader fma --dtype single", 1)
    assert "give -o" in command("shader fma --target spirv", 2)
    assert "fn gpufma_astype_f64_bf16_bits" in command("shader astype --dtype float64,bfloat16")
    monkeypatch.setenv("PATH", "")
    assert "cargo install naga-cli" in command("shader fma --target msl", 1)


def test_a_failing_naga_is_reported():
    tool("naga")
    with pytest.raises(naga.NagaError, match=r"(?s)could not write hlsl.*cargo install"):
        naga.translate("fn (", "hlsl")
