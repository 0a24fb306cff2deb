"""The options, preparations and ending that the commands share."""

import argparse
import os
import platform
import re
import resource
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
EXIT_FAILED = 1
EXIT_MISSED = 3
EXIT_INTERRUPTED = 130


class Failure(Exception):
    """A measurement could not be made."""


@dataclass(frozen=True)
class Bench:
    generator: Path
    server: Path
    scratch: Path
    settings: Mapping[str, str]
    threads: int
    quick: bool
    window_s: float  # for which a run of a workload is measured

    def scaled(self, count: int) -> int:
        return max(count // 100, 1) if self.quick else count

    def seconds(self, full: float) -> float:
        return min(full, 0.3) if self.quick else full


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def seconds(text: str) -> float:
    if not re.fullmatch(r"\d*\.?\d+", text) or float(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a number of seconds above 0")
    return float(text)


def setting(text: str) -> tuple[str, str]:
    key, separator, value = text.partition("=")
    if not key or not separator:
        raise argparse.ArgumentTypeError(f"'{text}' is not KEY=VALUE")
    return key, value


def some_of(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = [name.strip() for name in text.split(",")]
        if unknown := [name for name in names if name not in known]:
            raise argparse.ArgumentTypeError(f"'{unknown[0]}' is not one of {', '.join(known)}")
        return names

    return parse


def common_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description,
        epilog="Exit status: 0 all held, 1 a measurement failed, 2 bad usage, 3 a target missed.",
    )
    add = parser.add_argument
    add("--quick", action="store_true", help="a trial at a hundredth of the size, with no verdict")
    add("--markdown", action="store_true", help="print the table as Markdown")
    add("--json", type=Path, metavar="FILE", help="save the figures here")
    add("--threads", type=positive, default=1, metavar="N", help="threads of the generator (1)")
    add("--window", type=seconds, default=3.0, metavar="S", help="seconds that a run measures (3)")
    add("--set", type=setting, action="append", metavar="KEY=VALUE", help="a line for zoo.cfg")
    add("--dir", type=Path, default=Path("/var/tmp"), help="where servers keep data (/var/tmp)")
    add("--build", type=Path, metavar="DIR", help="use these binaries, and do not build")
    return parser


def install(packages: Mapping[str, str]) -> None:
    """Maps Debian packages to a program or file that shows each to be present."""
    missing = [p for p, x in packages.items() if not (shutil.which(x) or os.path.isfile(x))]
    if not missing:
        return
    say(f"installing {' '.join(missing)}")
    apt = ["apt-get", "-o", "DPkg::Lock::Timeout=300"]
    apt = apt if os.geteuid() == 0 else ["sudo", *apt]
    try:
        for step in (["update"], ["install", "-y", "--no-install-recommends", *missing]):
            subprocess.run([*apt, *step], stdout=sys.stderr, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise Failure(f"install these Debian packages first: {' '.join(missing)}") from error


def build() -> Path:
    folder = REPOSITORY / "build"
    jobs = f"-j{len(os.sched_getaffinity(0))}"
    steps = [["cmake", "--build", str(folder), jobs, "--target", "paddockd", "paddock-bench"]]
    if not (folder / "CMakeCache.txt").exists():
        steps.insert(0, ["cmake", "-S", str(REPOSITORY), "-B", str(folder)])
    try:
        for step in steps:
            subprocess.run(step, stdout=sys.stderr, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise Failure("the build failed; tools/run installs what it needs") from error
    return folder


def prepare(arguments: argparse.Namespace) -> Bench:
    if not arguments.dir.is_dir():
        raise Failure(f"--dir: {arguments.dir} is not a folder")
    # Before the build, which would raise it.
    if (load := os.getloadavg()[0]) > 0.5 and not arguments.quick:
        say(f"warning: the load average is {load:.1f}, and figures need a quiet machine")
    binaries = arguments.build.resolve() if arguments.build else build()
    resource.setrlimit(resource.RLIMIT_NOFILE, (descriptor_limit(), descriptor_limit()))
    return Bench(
        generator=binaries / "paddock-bench",
        server=binaries / "paddockd",
        scratch=arguments.dir.resolve(),
        settings=dict(arguments.set or []),
        threads=arguments.threads,
        quick=arguments.quick,
        window_s=arguments.window,
    )


def descriptor_limit() -> int:
    return resource.getrlimit(resource.RLIMIT_NOFILE)[1]


def describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} CPUs ({model[1] if model else platform.machine()}), "
        f"{memory_gib:.0f} GiB, Linux {platform.release().partition('-')[0]}"
    )


def launch(main: Callable[[], int]) -> None:
    """Turns signals into exceptions, so that servers are stopped and their data removed."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        sys.exit(main())
    except (Failure, OSError) as error:
        say(f"{Path(sys.argv[0]).name}: {error}")
        sys.exit(EXIT_FAILED)
    except KeyboardInterrupt:
        sys.exit(EXIT_INTERRUPTED)
