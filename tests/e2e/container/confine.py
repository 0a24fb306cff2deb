"""confine.py [--kill] PROFILE COMMAND...: runs the command under an engine's seccomp profile.

With --kill a call that the profile does not allow ends the process, so that none goes unnoticed.
"""

import errno
import json
import os
import signal
import sys

import seccomp

arguments = sys.argv[1:]
kill = arguments[0] == "--kill"
path, *command = arguments[kill:]
with open(path) as file:
    profile = json.load(file)

assert profile["defaultAction"] == "SCMP_ACT_ERRNO"
default = seccomp.KILL_PROCESS if kill else seccomp.ERRNO(profile["defaultErrnoRet"])
rules = seccomp.SyscallFilter(default)
if kill:
    # A filter cannot read its flags, so it is refused, and glibc then uses clone.
    rules.add_rule(seccomp.ERRNO(errno.ENOSYS), "clone3")
for rule in profile["syscalls"]:
    assert rule["action"] == "SCMP_ACT_ALLOW"
    conditions = [
        seccomp.Arg(
            arg["index"],
            getattr(seccomp, arg["op"].removeprefix("SCMP_CMP_")),
            arg["value"],
            arg.get("valueTwo", 0),
        )
        for arg in rule.get("args", [])
    ]
    for name in rule["names"]:
        rules.add_rule(seccomp.ALLOW, name, *conditions)
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
rules.load()
os.execvp(command[0], command)
