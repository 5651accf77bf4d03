"""Stored pickles open in every later version, and new ones name only public names."""

import pickle
import pickletools
from pathlib import Path

import numpy as np
import pytest

import gpufma
from gpufma import DoubleWord
from gpufma.testing import assert_same_bits


def samples(adapter):
    """What version_1.pickle holds. Commit ebfecb3 wrote it, with lavapipe as the adapter."""
    values = np.array([[1.5, -0.0, np.inf], [2.0**-24, np.nan, -3.0]])
    found = {
        f"{name} on {label}": gpufma.asarray(values.astype(name), device=place)
        for name in ("float16", "bfloat16", "float32", "float64", "bool")
        for label, place in (("host", "host"), ("adapter", adapter))
    }
    pair = gpufma.astype(np.array([1 / 3, 0.1]), DoubleWord["float32"], device="host")
    return found | {
        "words in NumPy": pair,
        "words in Arrays": gpufma.asarray(pair, device=adapter),
        "scalar words": DoubleWord(np.float64(1), np.float64(2.0**-60)),
    }


def test_version_1_opens():
    stored = pickle.loads(Path(__file__).with_name("version_1.pickle").read_bytes())
    expected = samples("host")
    assert stored.keys() == expected.keys()
    for name, value in stored.items():
        assert type(value) is type(expected[name])
        assert_same_bits(value, expected[name])
    assert stored["float32 on host"].device.kind == "host"


@pytest.mark.parametrize("protocol", [2, pickle.HIGHEST_PROTOCOL])
def test_new_pickles_name_only_public_names(device, protocol):
    values = samples(device) | {"dtype": DoubleWord["float64"], "device": device}
    stored = pickle.dumps(values, protocol)
    texts = [text for _, text, _ in pickletools.genops(stored) if isinstance(text, str)]
    assert [text for text in texts if text.startswith("gpufma.")] == []
    assert any(text.startswith("gpufma") for text in texts)
    loaded = pickle.loads(stored)
    assert (loaded.pop("dtype"), loaded.pop("device")) == (DoubleWord["float64"], device)
    for name, value in loaded.items():
        assert_same_bits(value, values[name])
