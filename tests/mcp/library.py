"""A server of the older protocol, written without the SDK, whose tools come in pages of two."""

import json
import os
import sys

names = ["pid", "list-books", "from", "grow", "garble", "refuse"]


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def page(start):
    schema = {"type": "object", "properties": {"x-id": {"type": "number"}, "self": {"type": "string"}}}
    tools = [{"name": name, "inputSchema": schema} for name in names[start : start + 2]]
    following = start + 2
    return {"tools": tools} | ({"nextCursor": str(following)} if following < len(names) else {})


def call(name, arguments):
    if name == "grow":
        names.append("grown")
        send(method="notifications/tools/list_changed")
    text = json.dumps({"tool": name, "arguments": arguments, "pid": os.getpid()})
    return {"content": 5 if name == "garble" else [{"type": "text", "text": text}]}


for line in sys.stdin:
    match json.loads(line):
        case {"id": id, "method": "initialize"}:
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "library", "version": "1"}}
            send(id=id, result={"protocolVersion": "2025-11-25", **about})
        case {"id": id, "method": "tools/list"} as request:
            send(id=id, result=page(int(request.get("params", {}).get("cursor") or 0)))
        case {"id": id, "method": "tools/call", "params": params} if params["name"] != "refuse":
            send(id=id, result=call(params["name"], params["arguments"]))
        case {"id": id}:
            send(id=id, error={"code": -32601, "message": "Not here."})
