"""What can't work in the sandbox, and what the model should do instead."""

import ast
import re

NETWORK = "needs the network, and the sandbox has none. Fix: get the data from a tool or an input file."
PROCESSES = (
    "starts a process, and the sandbox can't. Fix: do the work in Python (pathlib, shutil, zipfile), "
    "with threads or asyncio for concurrency."
)
NATIVE_CODE = "calls native code, which the sandbox doesn't offer. Fix: use struct, array or numpy."
INTERNALS = "climbs into the interpreter's internals. Fix: import what you need, or pass it as an argument."

# Calls rather than modules, as `socket.inet_aton` and `multiprocessing.cpu_count` work.
CALLS = {
    NETWORK: (
        r"socket\.(socket|create_connection|create_server|getaddrinfo|gethostby\w+)",
        r"urllib\.request\.url(open|retrieve)|urllib3\.(request|PoolManager)|http\.client\.HTTPS?Connection",
        r"(requests|httpx2?)\.(get|post|put|patch|delete|head|request|stream|Session)|aiohttp\.ClientSession",
        r"smtplib\.SMTP(_SSL)?|ftplib\.FTP(_TLS)?|imaplib\.IMAP4(_SSL)?|poplib\.POP3(_SSL)?",
        r"asyncio\.(open_connection|start_server)|http\.server\.\w*HTTPServer|socketserver\.\w*(TCP|UDP)Server",
    ),
    PROCESSES: (
        r"subprocess\.(run|call|check_call|check_output|Popen|getoutput|getstatusoutput)",
        r"os\.(system|popen|fork|forkpty|exec[lv]\w*|spawn[lv]\w*|posix_spawnp?)|pty\.(spawn|fork)",
        r"multiprocessing\.(Process|Manager|(pool\.)?Pool)|concurrent\.futures\.ProcessPoolExecutor",
        r"asyncio\.create_subprocess_(exec|shell)",
    ),
    NATIVE_CODE: (r"(ctypes|cffi)\..+",),
}
MODULES = {
    **dict.fromkeys(("socket", "urllib.request", "http.client", "requests", "httpx", "aiohttp"), NETWORK),
    **dict.fromkeys(("smtplib", "ftplib"), NETWORK),
    "subprocess": PROCESSES,
    **dict.fromkeys(("ctypes", "cffi"), NATIVE_CODE),
}
PACKAGES = frozenset(
    {module.partition(".")[0] for module in MODULES}
    | {"urllib3", "httpx2", "imaplib", "poplib", "socketserver", "asyncio", "os", "pty", "concurrent"}
    | {"multiprocessing"}
)

NAMESPACES = frozenset({"__globals__", "__builtins__", "f_globals", "f_builtins"})
SUSPENDED_FRAMES = frozenset({"gi_frame", "cr_frame", "ag_frame"})


def why_unavailable(function: str, source: str) -> str | None:
    """Why a call of the function with this full name can't work."""
    if function.partition(".")[0] not in PACKAGES:
        return None
    if function.startswith("urllib.") and re.search(r"""["'](data|file):|as_uri""", source):
        return None
    for reason, patterns in CALLS.items():
        if any(re.fullmatch(pattern, function) for pattern in patterns):
            return reason
    return None


def reaches_internals(node: ast.Attribute) -> bool:
    """Whether an attribute leads out of the program's own objects. `Shape.__subclasses__()` doesn't."""
    match node:
        case ast.Attribute(attr="__subclasses__", value=owner):
            return is_builtin_class(owner)
        case ast.Attribute(attr="f_back", value=ast.Attribute(attr=frame)):
            return frame in SUSPENDED_FRAMES
    return node.attr in NAMESPACES


def is_builtin_class(node: ast.expr) -> bool:
    """Whether this is `object`, or a class reached from a literal, as in `().__class__.__base__`."""
    match node:
        case ast.Call(func=ast.Name(id="type"), args=[inner]):
            return is_builtin_class(inner)
        case ast.Attribute(value=inner) | ast.Subscript(value=inner) | ast.Call(func=inner):
            return is_builtin_class(inner)
        case ast.Name(id=name):
            return name in ("object", "int", "str", "tuple", "list", "dict")
        case ast.Tuple(elts=[]) | ast.List(elts=[]) | ast.Dict(keys=[]) | ast.Constant():
            return True
    return False
