"""tools/check-includes passes a sound tree, and names each include that breaks a rule."""

import subprocess

import pytest
from harness.process import REPOSITORY

SOUND = {
    "core/base/a.h": "<stdint.h>",
    "core/tree/a.h": '"core/base/a.h"',
    "core/txn/a.h": '"core/tree/a.h"',
    "io/os/loop.c": "<liburing.h>",
    "io/os/a.h": '"core/txn/a.h"',
    "io/server/a.h": '"io/os/a.h"',
    "io/operate/a.h": '"io/server/a.h"',
}


def check(root, files):
    for name, header in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"#include {header}\n")
    command = [REPOSITORY / "tools/check-includes", root]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.returncode, done.stdout


def test_a_sound_tree_passes(tmp_path):
    assert check(tmp_path, SOUND) == (0, "")


@pytest.mark.parametrize(
    "file, header, complaint",
    [
        ("core/base/b.c", '"core/txn/a.h"', "include cycle: "),
        ("core/base/b.c", '"../tree/a.h"', "include cycle: "),
        ("storage/b.c", '"io/os/a.h"', "storage may include only"),
        ("io/security/b.c", '"io/server/a.h"', "io/security may include only"),
        ("io/client/b.c", "<io/server/a.h>", "io/client may include only"),
        ("bench/b.c", '"io/server/a.h"', "bench may include only"),
        ("consensus/b.c", "<time.h>", "reads no clock"),
        ("io/server/b.c", "<liburing.h>", "only io/os may"),
        ("io/server/b.c", "<sys/epoll.h>", "only io/os may"),
        ("io/os/b.c", "<liburing.h>", "belongs in one .c file"),
        ("io/other/b.c", "<stdint.h>", "is in no layer"),
    ],
)
def test_one_wrong_include_fails(tmp_path, file, header, complaint):
    status, output = check(tmp_path, SOUND | {file: header})
    assert status == 1
    assert complaint in output and file in output
