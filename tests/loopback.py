"""`python -m tests.loopback MODULE ARGUMENT…` runs a module, and stops it from reaching beyond this machine."""

import runpy
import sys


def refuse_other_hosts(event, arguments):
    if event in ("socket.connect", "socket.bind", "socket.sendto") and isinstance(arguments[1], tuple):
        host, port = arguments[1][:2]
        if host not in ("127.0.0.1", "::1", "localhost") and (event, port) != ("socket.bind", 0):
            raise OSError(f"{event} to {host} is not on loopback")


if __name__ == "__main__":
    sys.addaudithook(refuse_other_hosts)
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
