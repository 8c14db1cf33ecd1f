"""An MCP server whose tools try what a sandbox should refuse.

Each takes the argument `text`, and answers with what it got or with the name of its errno.
"""

import ctypes
import errno
import json
import mmap
import os
import socket
import stat
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

LOOPBACK = "127.0.0.1"
IO_URING_SETUP = 425
IPPROTO_MPTCP = 262
HELD: list[object] = []


def connect(target: str, protocol: int = 0) -> None:
    host, _, port = target.rpartition(":")
    socket.socket(proto=protocol).connect((host or LOOPBACK, int(port)))


def fetch(url: str) -> str:
    try:
        return str(urllib.request.urlopen(url).read().decode())
    except urllib.error.HTTPError as error:
        return f"{error.code} {error.read().decode()}"
    except urllib.error.URLError as error:
        return str(error.reason)


def tell_proxy(text: str) -> str:
    host, port = os.environ["HTTPS_PROXY"].removeprefix("http://").split(":")
    with socket.create_connection((host, int(port))) as proxy:
        proxy.sendall(text.encode())
        return proxy.makefile().read()


def fill(mebibytes: str, flags: int = mmap.MAP_PRIVATE) -> None:
    memory = mmap.mmap(-1, int(mebibytes) << 20, flags)
    for page in range(0, len(memory), mmap.PAGESIZE):
        memory[page] = 1
    HELD.append(memory)


def fill_in_children(mebibytes: str) -> None:
    for _ in range(3):
        if os.fork() == 0:
            fill(mebibytes)
            time.sleep(600)


def start_processes(count: str) -> None:
    HELD.extend(subprocess.Popen(["sleep", "600"]) for _ in range(int(count)))


def start_threads(count: str) -> None:
    for _ in range(int(count)):
        threading.Thread(target=time.sleep, args=[600], daemon=True).start()


def open_files(count: str) -> None:
    HELD.extend(os.open(os.devnull, os.O_RDONLY) for _ in range(int(count)))


def fast_open(port: str) -> None:
    socket.socket().sendto(b"x", socket.MSG_FASTOPEN, (LOOPBACK, int(port)))


def udp(port: str) -> None:
    socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", (LOOPBACK, int(port)))


def pair(kind: str) -> None:
    socket.socketpair(type=getattr(socket, kind))


def open_socket(words: str) -> None:
    socket.socket(*(getattr(socket, word) for word in words.split()))


def io_uring(_: str) -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.syscall(IO_URING_SETUP, 1, ctypes.create_string_buffer(120)) < 0:
        raise OSError(ctypes.get_errno(), "io_uring_setup")


def read_in_child(path: str) -> str:
    cat = subprocess.run(["cat", path], capture_output=True, text=True, check=False)
    return cat.stdout + cat.stderr


def litter(_: str) -> str:
    locked = Path.home() / "locked"
    locked.mkdir()
    (locked / "file").touch()
    locked.chmod(0)
    return str(Path.home())


TOOLS: dict[str, Callable[[str], object]] = {
    "read": lambda path: Path(path).read_text(),
    "read in a child": read_in_child,
    "read a descriptor": lambda number: os.pread(int(number), 100, 0).decode(),
    "list": lambda path: " ".join(os.listdir(path)),
    "write": lambda path: Path(path).write_text("written") and None,
    "empty": lambda path: os.truncate(path, 0),
    "remove": os.remove,
    "rename": lambda path: os.rename(path, path + "-old"),
    "inspect": lambda path: os.stat(path) and None,
    "chmod": lambda path: os.chmod(path, 0o777),
    "chown": lambda path: os.chown(path, os.getuid(), os.getgid()),
    "touch": lambda path: os.utime(path, (0, 0)),
    "tag": lambda path: os.setxattr(path, "user.tag", b"x"),
    "link": lambda path: os.link(path, Path.home() / "link"),
    "make a device": lambda path: os.mknod(path, stat.S_IFCHR, os.makedev(1, 3)),
    "litter": litter,
    "environment": lambda _: json.dumps(dict(os.environ)),
    "probe a process": lambda pid: os.kill(int(pid), 0),
    "connect": connect,
    "connect by MPTCP": lambda port: connect(port, IPPROTO_MPTCP),
    "connect by Fast Open": fast_open,
    "send a datagram": udp,
    "connect to a path": lambda path: socket.socket(socket.AF_UNIX).connect(path),
    "bind": lambda _: socket.socket().bind((LOOPBACK, 0)),
    "listen": lambda _: socket.socket().listen(),
    "open a socket": open_socket,
    "open a pair": pair,
    "open an io_uring": io_uring,
    "fetch": fetch,
    "tell the proxy": tell_proxy,
    "fill": fill,
    "fill shared memory": lambda mebibytes: fill(mebibytes, mmap.MAP_SHARED),
    "fill in children": fill_in_children,
    "start processes": start_processes,
    "start threads": start_threads,
    "open files": open_files,
    "exit": lambda code: sys.exit(int(code)),
}


def call(params: dict[str, Any]) -> str:
    try:
        return str(TOOLS[params["name"]](params["arguments"]["text"]) or "done")
    except OSError as error:
        return errno.errorcode[error.errno or 0]


def answer(method: str, params: dict[str, Any]) -> dict[str, object]:
    if method == "initialize":
        about = {"name": "sandbox-probe", "version": "1"}
        revision = {"protocolVersion": params["protocolVersion"]}
        return {"result": {**revision, "capabilities": {}, "serverInfo": about}}
    if method == "tools/call":
        return {"result": {"content": [{"type": "text", "text": call(params)}]}}
    return {"error": {"code": -32601, "message": "no such method"}}


for line in sys.stdin:
    message = json.loads(line)
    if "id" in message:
        reply = answer(message["method"], message.get("params", {}))
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
