"""`gpufma.wgsl` in users' own shaders, and sharing their device and buffers."""

import functools
import json
import re
import shutil

import browser
import numpy as np
import oracle
import pytest
import wgpu
from support import ROOT, normal

import gpufma
from gpufma import DoubleWord
from gpufma.backends.wgpu.codegen import library
from gpufma.export.compute import compute_shader
from gpufma.export.include import build
from gpufma.ops import PUBLIC
from gpufma.placement.device import wgpu_backend
from gpufma.testing import assert_same_bits

STORAGE = wgpu.BufferUsage.STORAGE


def run(device, include, types, statement, arrays, result):
    """As a user would: their own shader, in which a0, a1, ... and `out` have the given types."""
    names = [*(f"a{k}" for k in range(len(arrays))), "out"]
    source = include + "".join(
        f"@group(0) @binding({k}) var<storage, read_write> {name}: array<{kind}>;\n"
        for k, (name, kind) in enumerate(zip(names, types))
    )
    source += f"""
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3<u32>) {{
            let i = min(id.x, arrayLength(&out) - 1u);
            {statement}
        }}"""
    gpu = device.wgpu_device
    buffers = [
        gpu.create_buffer_with_data(data=np.ascontiguousarray(x).view("u1"), usage=STORAGE)
        for x in (*arrays, result)
    ]
    pipeline = gpu.create_compute_pipeline(
        layout="auto", compute={"module": gpu.create_shader_module(code=source)}
    )
    entries = [{"binding": k, "resource": buffer} for k, buffer in enumerate(buffers)]
    encoder = gpu.create_command_encoder()
    compute = encoder.begin_compute_pass()
    compute.set_pipeline(pipeline)
    compute.set_bind_group(
        0, gpu.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)
    )
    compute.dispatch_workgroups(len(result) // 64 + 1)
    compute.end()
    gpu.queue.submit([encoder.finish()])
    return np.asarray(gpufma.Array.from_buffer(buffers[-1], result.shape, result.dtype))


@pytest.mark.parametrize("tailored", [False, True])
def test_fma_on_bits(gpufma_device, fmt, tailored):
    include = gpufma.wgsl(gpufma.fma, dtype=fmt.dtype, device=gpufma_device if tailored else None)
    name = f"gpufma_fma_{fmt.suffix}" + ("x2" if fmt.width == 16 else "_bits")
    word = "vec2<u32>" if fmt.width == 64 else "u32"
    hardware = "hardware floats" in include
    assert ("this device only" in include.replace("\n// ", " ")) == hardware <= tailored
    feed = "gpufma_runtime_zero" if tailored else "_"
    statement = f"{feed} = a3[0]; out[i] = {name}(a0[i], a1[i], a2[i]);"
    expected, zero = oracle.expected("fma", fmt, "nearest_even"), np.zeros(1, "u4")
    types = [word, word, word, "u32", word]
    assert_same_bits(
        run(
            gpufma_device,
            include,
            types,
            statement,
            [*oracle.hard(fmt), zero],
            np.zeros_like(expected),
        ),
        expected,
    )
    assert canary_verdict(gpufma_device, include) == 1


def canary_verdict(device, include):
    recipe = "gpufma_runtime_zero = a0[0]; out[i] = f32(gpufma_canary());"
    return run(device, include, ["u32", "f32"], recipe, [np.zeros(1, "u4")], np.zeros(1, "f4"))


def test_the_canary_tells_a_splitting_driver(gpufma_device):
    native = str(build([gpufma.fma], "f4", variant="native"))
    fused = gpufma.probe(gpufma_device).devices[0]["formats"]["float32"]["fused"]
    assert canary_verdict(gpufma_device, native) == fused


def test_the_default_canary_tells_a_faulty_compiler(gpufma_device):
    for include in (
        gpufma.wgsl(moved, dtype=("f8", "f2", int)),
        gpufma.wgsl(gpufma.where, gpufma.divide, dtype="f4"),
        gpufma.wgsl(lambda x: gpufma.loop(1 << 30, lambda i, s: s * x, x), dtype="f4"),
    ):
        assert canary_verdict(gpufma_device, include) == 1
        faulty = include.replace("countLeadingZeros(", "countTrailingZeros(")
        assert canary_verdict(gpufma_device, faulty) == 0


@gpufma.kernel(static="scale")
def moved(position, offset, steps, scale=2):
    return gpufma.loop(steps, lambda i, p: p + offset * (0.25 * scale), position), offset > 0


def test_float_forms_mixed_formats_and_double_words(gpufma_device):
    x, y = normal("f4", 2, 100)
    position = normal("f8", 100)
    include = gpufma.wgsl(moved, dtype=("f8", "f4", int), prefix="my") + gpufma.wgsl(
        gpufma.two_prod, DoubleWord, dtype="f4"
    )
    include += gpufma.wgsl(gpufma.fma_relu, dtype="f2", prefix="half")
    for call, kind, expected in [
        ("my_moved_f64_f32(a2[i], a0[i], 3u).r0", "vec2<u32>", moved(position, x, 3)[0]),
        ("gpufma_two_prod_f32(a0[i], a1[i])", "vec2<f32>", np.stack(gpufma.two_prod(x, y), 1)),
        (
            "half_fma_relu_f16(a0[i], a1[i], 1.0)",
            "f32",
            gpufma.fma_relu(x.astype("f2"), y.astype("f2"), 1).astype("f4"),
        ),
        (
            "gpufma_astype_dwf32_f64("
            "gpufma_divide_dwf32(gpufma_astype_f64_dwf32(a2[i]), vec2(a0[i], 0.0)))",
            "vec2<u32>",
            (gpufma.astype(position, DoubleWord["f4"]) / DoubleWord(x)).astype("f8"),
        ),
    ]:
        statement = f"_ = a1[0]; _ = a2[0]; out[i] = {call};"
        types = ["f32", "f32", "vec2<u32>", kind]
        assert_same_bits(
            run(
                gpufma_device, include, types, statement, [x, y, position], np.zeros_like(expected)
            ),
            expected,
        )


def test_the_include_is_minimal_and_prefixed():
    include = gpufma.wgsl(gpufma.fma, gpufma.fma, dtype="float32", prefix="exact")
    declared = re.findall(r"^(?:fn|const|struct|var<private>) (\w+)", include, re.MULTILINE)
    assert all(name.startswith("exact_") for name in declared) and len(set(declared)) == len(
        declared
    )
    assert [name for name in declared if len(re.findall(rf"\b{name}\b", include)) < 2] == [
        "exact_fma_f32"
    ]
    assert "@binding" not in include and "divide" not in include


@pytest.mark.parametrize(
    ("functions", "options", "message"),
    [
        ([gpufma.fma], {"prefix": "a() {} fn b"}, "prefix must be"),
        ([gpufma.fma], {"dtype": ("f4", "f4")}, "one for each"),
        ([lambda x: x, lambda x: -x], {}, "rename one"),
        ([gpufma.kernel(lambda x, n: x * n, static="n")], {}, "static argument 'n'"),
        ([gpufma.sum], {}, "one element at a time"),
        (["fma"], {}, "functions and kernels"),
        ([], {}, "at least one"),
    ],
)
def test_errors(functions, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gpufma.wgsl(*functions, **{"dtype": "f4"} | options)


VERTEX_SHADER = """
@vertex fn vertex(@builtin(vertex_index) k: u32) -> @builtin(position) vec4<f32> {
    let far = gpufma_fma_f64(vec2(k, 0x40000000u), vec2(k, k), vec2(0u, k));
    return vec4(f32(far.x), 0.0, 0.0, 1.0);
}
@fragment fn fragment() -> @location(0) vec4<f32> { return vec4(1.0); }
"""


def test_in_chromium(tmp_path):
    jobs, expected = [], []
    for fmt in oracle.ALL_FORMATS:
        for op, rounding in [("fma", "nearest_even"), ("divide", "up"), ("sqrt", "down")]:
            function = functools.partial(getattr(gpufma, op), rounding=rounding)
            code = compute_shader(build([function], fmt.dtype), "gpufma").code
            operands = oracle.hard(fmt)[: len(PUBLIC[op].parameters)]
            words = [np.ascontiguousarray(x).view("u4").tolist() for x in (*operands, operands[0])]
            jobs.append({"code": code, "arrays": words, "count": operands.shape[1]})
            expected.append(oracle.expected(op, fmt, rounding))
    everything = gpufma.wgsl(
        DoubleWord, gpufma.rint, gpufma.floor, gpufma.fmin, dtype="f8", prefix="other"
    )
    everything += str(build([gpufma.fma_relu], "f2", prefix="half", variant="widened"))
    # Only a driver that fuses and flushes gets this code by itself.
    scaled = "fn rescaled(x: u32) -> u32 { return f32_scaled_fma(x, x, f32_scaled_add(x, x)); }"
    everything += library.link(scaled, {}, prefix="scaled_")
    jobs.append({"code": gpufma.wgsl(gpufma.fma, dtype="f8") + everything + VERTEX_SHADER})
    (tmp_path / "jobs.json").write_text(json.dumps(jobs))
    shutil.copy(ROOT / "tests" / "browser.html", tmp_path)
    results = browser.run_page(tmp_path, "browser.html")
    assert results[-1] == "compiled"
    for words, wanted in zip(results[:-1], expected, strict=True):
        assert_same_bits(np.array(words, "u4").view(wanted.dtype), wanted)


def test_sharing_a_device_and_its_buffers(gpufma_device):
    gpu = (
        wgpu_backend(gpufma_device).adapter._raw.request_device_sync()
        if gpufma_device.backend != "OpenGL"
        else gpufma_device.wgpu_device
    )
    device = gpufma.Device.from_wgpu(gpu)
    assert (
        device.wgpu_device is gpu
        and gpufma.Device.from_wgpu(gpufma_device.wgpu_device) is gpufma_device
    )
    usage = STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
    buffer = gpu.create_buffer_with_data(data=np.arange(8, dtype="f2"), usage=usage)
    x = gpufma.Array.from_buffer(buffer, 5, "f2")
    assert x.buffer is buffer and x.device is device
    x *= 2
    assert np.frombuffer(gpu.queue.read_buffer(buffer), "f2").tolist() == [0, 2, 4, 6, 8, 5, 6, 7]
    y = x + 1
    gpu.queue.write_buffer(buffer, 0, np.zeros(8, "f2"))
    assert np.frombuffer(gpu.queue.read_buffer(y.buffer), "f2")[:5].tolist() == [1, 3, 5, 7, 9]
    assert float(gpufma.sum(x)) == 0

    for array in (x, y):
        array.buffer.destroy()
        for use in (np.asarray, gpufma.abs, gpufma.sum):
            with pytest.raises(ValueError, match="destroyed"):
                use(array)
    for arguments, message in [
        ((gpu.create_buffer(size=8, usage=STORAGE), 3, "f4"), "takes 12 bytes"),
        ((gpu.create_buffer(size=8, usage=wgpu.BufferUsage.COPY_SRC), 1, "f4"), "STORAGE"),
    ]:
        with pytest.raises(ValueError, match=message):
            gpufma.Array.from_buffer(*arguments)
    with pytest.raises(ValueError, match="mapped"):
        (
            gpufma.Array.from_buffer(
                gpu.create_buffer(size=64, usage=STORAGE, mapped_at_creation=True), 16, "f4"
            )
            + 1
        )
    assert float(gpufma.full((), 2.0, device=device) + 1) == 3


def test_integers_and_early_exits_in_the_include(gpufma_device):
    @gpufma.kernel
    def digits(x, base):
        def step(i, state):
            return state[0] // base, state[1] + 1

        return gpufma.loop(70, step, (abs(x), np.int32(0)), until=lambda state: state[0] == 0)[1]

    include = gpufma.wgsl(digits, dtype=("int64", "int32"))
    include += gpufma.wgsl(gpufma.ldexp, dtype="float32", prefix="other")
    x, base = np.int64([0, -999, 10**18, 2**40]), np.int32([10, 10, 10, 2])
    count = "gpufma_digits_i64_i32(a0[i], a1[i])"
    statement = f"out[i] = other_ldexp_f32_i32(1.0, -{count});"
    actual = run(
        gpufma_device, include, ["vec2<u32>", "i32", "f32"], statement, [x, base], np.zeros(4, "f4")
    )
    assert actual.tolist() == [1, 2.0**-3, 2.0**-19, 2.0**-41]
