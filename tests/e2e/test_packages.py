"""cmake --install and the .deb, used away from the checkout and never installed on this system."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness import HOST, REPOSITORY, binary, wait_until
from harness.process import PATIENCE_S, PORTS

BUILD = Path(binary("paddock")).parent
PACKAGED = [
    "etc/paddock/zoo.cfg",
    "usr/bin/paddock",
    "usr/bin/paddockd",
    "usr/lib/systemd/system/paddock.service",
    "usr/share/paddock/bin/zkServer.sh",
    "usr/share/bash-completion/completions/paddock",
    "usr/share/man/man1/paddock.1.gz",
    "usr/share/man/man8/paddockd.8.gz",
]
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="changes the owner of files")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def deb(module_lab):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", module_lab.root)
    (package,) = module_lab.root.glob("paddock_*.deb")
    return package


@pytest.fixture
def unpacked(lab, deb):
    run("dpkg-deb", "--extract", deb, lab.root / "root")
    return lab.root / "root"


def assert_serves_a_client(lab, prefix, sample_config):
    """On the sample settings, with the folder and the ports moved. The last of a key counts."""
    port, config = lab.port(), lab.root / "zoo.cfg"
    moved = f"dataDir={lab.root}/data\nclientPort={port}\nadmin.serverPort={lab.port()}\n"
    assert sample_config.read_text().count(f"Address={HOST}\n") == 2
    config.write_text(sample_config.read_text() + moved)

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(lab.root / "notify"))
        manager.settimeout(PATIENCE_S)
        env = {"NOTIFY_SOCKET": manager.getsockname()}
        server = lab.spawn("paddockd", [prefix / "bin/paddockd", config], env)
        wait_until(lambda: b"READY=1" in manager.recv(4096), "word that the server is ready")

    paddock = [prefix / "bin/paddock", "--server", f"{HOST}:{port}"]
    run(*paddock, "create", "/installed", "yes", cwd=lab.root)
    assert run(*paddock, "get", "/installed", cwd=lab.root).stdout == "yes"
    server.child.terminate()
    assert server.wait() == 0


def test_deb_serves_a_client(lab, deb, unpacked):
    assert [name for name in PACKAGED if not (unpacked / name).is_file()] == []
    assert "liburing" in run("dpkg-deb", "--field", deb, "Depends").stdout
    assert_serves_a_client(lab, unpacked / "usr", unpacked / "etc/paddock/zoo.cfg")


def test_the_packaged_start_script_finds_its_server(unpacked):
    version = run(unpacked / "usr/share/paddock/bin/zkServer.sh", "version").stdout
    assert version.startswith("Paddock, version ")


def test_deb_shares_no_file_with_zookeeper(unpacked):
    ours = {f"/{path.relative_to(unpacked)}" for path in unpacked.rglob("*") if path.is_file()}
    theirs = set(run("dpkg-query", "--listfiles", "zookeeper").stdout.splitlines())
    assert "/etc/zookeeper" in theirs and not ours & theirs
    assert [path for path in ours if "paddock" not in path] == []


def test_manual_pages_have_no_faults(unpacked):
    for page in PACKAGED[-2:]:
        done = run("man", "--warnings", "--local-file", unpacked / page)
        assert "EXIT STATUS" in done.stdout and done.stderr == ""


@needs_root
def test_dpkg_makes_the_user_and_starts_nothing(lab, deb):
    root = lab.root / "root"
    for folder in ("etc", "var/lib/dpkg"):
        (root / folder).mkdir(parents=True)
    dpkg = ["dpkg", f"--root={root}", f"--log={lab.root}/dpkg.txt", "--force-script-chrootless"]
    run(*dpkg, "--force-depends", "--install", deb)

    (account,) = (root / "etc/passwd").read_text().splitlines()
    name, _, uid, *_ = account.split(":")
    data = root / "var/lib/paddock"
    assert (name, data.stat().st_uid, data.stat().st_mode & 0o777) == ("paddock", int(uid), 0o750)
    assert not list(root.rglob("*.wants"))

    (data / "myid").write_text("1\n")
    run(*dpkg, "--purge", "paddock")
    assert (data / "myid").exists() and not (root / "usr/bin/paddockd").exists()


def test_cmake_install_gives_a_unit_that_systemd_accepts(lab):
    prefix = lab.root / "a prefix"
    run("cmake", "--install", BUILD, "--prefix", prefix)
    unit = prefix / "lib/systemd/system/paddock.service"
    env = {**os.environ, "MANPATH": str(prefix / "share/man")}
    assert run("systemd-analyze", "verify", unit, env=env).stderr == ""
    backups = [unit.with_name(f"paddock-backup.{kind}") for kind in ("service", "timer")]
    assert run("systemd-analyze", "verify", *backups, env=env).stderr == ""
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)

    drop_ins = unit.with_suffix(".service.d")
    drop_ins.mkdir()
    shutil.copy(prefix / "share/paddock/as-zookeeper.conf", drop_ins)
    assert run("systemd-analyze", "verify", unit, env=env).stderr == ""

    config = prefix / "etc/paddock/zoo.cfg"
    config.write_text("# mine\n")
    run("cmake", "--install", BUILD, "--prefix", prefix)
    assert config.read_text() == "# mine\n"


@needs_root
def test_restore_as_root_gives_the_files_to_the_folders_owner(lab):
    source = lab.standalone()
    source.stop()
    home, nobody = lab.root / "home", pwd.getpwnam("nobody").pw_uid
    home.mkdir()
    os.chown(home, nobody, -1)
    run(binary("paddock"), "restore", source.files("snapshot.*")[0], "--data-dir", home)
    assert [path.stat().st_uid for path in home.rglob("*")] == [nobody] * 3


@pytest.mark.long
def test_build_from_a_clone_serves_a_client(lab):
    clone, prefix = lab.root / "clone", lab.root / "prefix"
    run("git", "clone", f"file://{REPOSITORY}", clone)
    run("cmake", "-G", "Ninja", "-B", "build", "-DPADDOCK_TESTS=OFF", cwd=clone)
    run("cmake", "--build", "build", "--target", "paddock", "paddockd", cwd=clone)
    run("cmake", "--install", "build", "--prefix", prefix, cwd=clone)
    shutil.rmtree(clone)
    assert_serves_a_client(lab, prefix, prefix / "etc/paddock/zoo.cfg")


@pytest.mark.long
def test_the_run_script_starts_an_ensemble_from_a_clone(lab):
    clone = lab.root / "clone"
    run("git", "clone", f"file://{REPOSITORY}", clone)
    # The script derives more ports from this one, so it lies above those of the other tests.
    port = len(PORTS) + lab.port()
    script = lab.spawn("run", [clone / "tools/run", "--members", "3", "--port", str(port)])

    def has_formed():
        assert script.running(), script.output()
        return script.output().count("In broadcast") >= 3

    wait_until(has_formed, "the build and the election", 600)
    paddock = [clone / "build/paddock", "--server"]
    run(*paddock, f"{HOST}:{port}", "create", "/a", "shared")
    for member in (1, 2):
        assert run(*paddock, f"{HOST}:{port + member}", "get", "/a").stdout.strip() == "shared"
    script.signal(signal.SIGTERM)
    assert script.wait() == 0
