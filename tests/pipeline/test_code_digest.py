import os
import subprocess
import sys

import pytest

from msf.pipeline.system.code_digest import code_digest

CODE = """
from math import sin, cos
SIZES, ACT = {"a": [1, 2]}, sin
def helper(x, gain=3): return [gain * each + 4 for each in x[:7]]
def make(offset):
    class Mine:
        width = 5
        def decode(self, x): return ACT(helper(x)[0]) + SIZES["a"][0] + offset
    return Mine
kind = make(6)
"""


def digest_of(code):
    exec(code, scope := {"__name__": "notebook"})
    return code_digest(scope["kind"])


@pytest.mark.parametrize(
    ("old", "new"), [(", 2]", ", 9]"), (", sin\n", ", cos\n"), *((digit, "9") for digit in "34567")]
)
def test_any_edit_changes_the_digest(old, new):
    assert digest_of(CODE) == digest_of("# a comment" + CODE) != digest_of(CODE.replace(old, new))


def test_the_digest_is_the_same_in_another_process():
    code = f"from {code_digest.__module__} import code_digest; from msf.decoders.catalogue import DECODERS; "
    code += "print([code_digest(entry.kind) for entry in DECODERS.values()])"
    first, second = (
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first == second
