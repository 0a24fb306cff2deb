"""What keeps the build working with other libraries, compilers and processors than this host's."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import REPOSITORY, assert_same_trees, binary
from harness.cli import Cli

PROGRAMS = ["paddockd", "paddock", "paddock-bench"]
# What OpenSSL 3.0 does not deprecate, but 4.0 deprecates or lacks. The compiler finds the rest.
GONE_FROM_OPENSSL = re.compile(
    r"X509_cmp_(current_time|time|timeframe)|X509_NAME_get_text_by_\w+|SSL_(set|add)1_host"
    r"|SSL_SESSION_[gs]et_time|SSL_CTX_flush_sessions|SSL_client_hello_isv2|BIO_meth_get_\w+"
    r"|BIO_f_reliable|ASN1_OBJECT_new|EVP_MD_CTX_get0_md_data|OPENSSL_atexit"
    r"|OPENSSL_LH_\w*stats\w*|TS_VERIFY_CT[SX]_set_\w+"
)
# What the headers of glibc 2.34 and Linux 5.14 lack, by the header that has it later.
NEWER_MACROS = {
    "sys/mman.h": ["MADV_POPULATE_READ", "MADV_POPULATE_WRITE", "MADV_COLLAPSE"],
    "sys/stat.h": ["STATX_DIOALIGN"],
}


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def imported(program, library):
    """The symbols that the program takes from the library, with their versions."""
    symbols = output_of("nm", "--dynamic", "--with-symbol-versions", binary(program))
    found = re.findall(rf"(\w+)@{library}_([\d.]+)", symbols)
    assert found
    return {name: tuple(map(int, version.split("."))) for name, version in found}


@pytest.mark.parametrize("program", PROGRAMS)
def test_nothing_is_newer_than_glibc_2_34(program):
    newer = [name for name, version in imported(program, "GLIBC").items() if version > (2, 34)]
    # Newer headers send strtol and its kin to these by themselves.
    assert [name for name in newer if not name.startswith("__isoc23_")] == []


@pytest.mark.parametrize("program", ["paddockd", "paddock"])
def test_every_openssl_call_is_in_3_0_and_4_0(program):
    symbols = imported(program, "OPENSSL")
    assert len(set(symbols.values())) == 1, "some call came after the major release"
    assert [name for name in symbols if GONE_FROM_OPENSSL.fullmatch(name)] == []


def test_the_source_compiles_without_newer_macros(tmp_path):
    older, macros = tmp_path / "older.h", sum(NEWER_MACROS.values(), [])
    includes = [f"#include <{header}>\n" for header in NEWER_MACROS]
    older.write_text("".join(includes + [f"#undef {macro}\n" for macro in macros]))
    commands = json.loads(Path(binary("compile_commands.json")).read_text())
    users = [c for c in commands if re.search("|".join(macros), Path(c["file"]).read_text())]
    assert users
    for user in users:
        compiler, *options = shlex.split(user["command"])
        options = [option for option in options if option.startswith(("-D", "-I", "-std"))]
        output_of(compiler, *options, "-fsyntax-only", "-include", older, user["file"])


def test_a_warning_fails_only_development_builds(lab):
    def fails_on_warnings(*options):
        forget = "-UPADDOCK_WERROR"
        output_of("cmake", "-G", "Ninja", "-S", REPOSITORY, "-B", lab.root, forget, *options)
        return "-Werror" in (lab.root / "compile_commands.json").read_text()

    assert not fails_on_warnings("-DPADDOCK_TESTS=OFF")
    assert fails_on_warnings("-DPADDOCK_WERROR=ON")
    assert not fails_on_warnings("-DCMAKE_BUILD_TYPE=Release")
    assert fails_on_warnings("-DCMAKE_BUILD_TYPE=Debug")


def test_the_run_script_gets_past_a_warning_in_the_tests_build_folder(lab):
    """On a project with the real script and option, and one source that warns."""
    (lab.root / "tools").mkdir()
    for name in "run", "common.sh", "install-packages", "packages.txt":
        shutil.copy(REPOSITORY / "tools" / name, lab.root / "tools")
    options = (REPOSITORY / "CMakeLists.txt").read_text().partition("include(tools/libraries")[0]
    programs = "".join(f"add_executable({name} main.c)\n" for name in PROGRAMS)
    (lab.root / "CMakeLists.txt").write_text(options + programs)
    (lab.root / "main.c").write_text('#include <stdio.h>\nint main() { int unused; puts("ran"); }')
    output_of("cmake", "-G", "Ninja", "-B", "build", "-DPADDOCK_WERROR=ON", cwd=lab.root)
    output = output_of(lab.root / "tools/run", lab.root / "main.c")
    assert "-Werror=unused-variable" in output and output.endswith("ran\n")


def test_smoke(lab):
    """tools/test-arm64 runs this one under emulation."""
    ensemble = lab.ensemble(3)
    leader, follower = ensemble.leader(), ensemble.followers()[0]
    Cli(lab, follower.address)("create", "/greeting", "hello")
    watcher = follower.connect()
    watcher.sync()
    watcher.get("/greeting", watch=True)
    leader.kill()
    ensemble.leader().connect().set("/greeting", b"again")
    assert watcher.next_event().path == "/greeting"
    ensemble.start()
    assert_same_trees(ensemble.servers)
    assert Cli(lab, leader.address)("get", "/greeting") == "again"
