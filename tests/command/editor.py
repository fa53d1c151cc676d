"""An editor's end of the Language Server Protocol, for tests and benchmarks."""

import json
import subprocess
from pathlib import Path
from typing import Any


def position_of(text: str, offset: int) -> dict[str, int]:
    before = text[:offset].split("\n")
    return {"line": len(before) - 1, "character": len(before[-1].encode("utf-16-le")) // 2}


def offset_of(text: str, position: dict[str, int]) -> int:
    lines = text.split("\n")
    start = lines[position["line"]].encode("utf-16-le")[: 2 * position["character"]]
    return sum(len(line) + 1 for line in lines[: position["line"]]) + len(start.decode("utf-16-le"))


def edited(text: str, edits: list[Any]) -> str:
    spans = [[offset_of(text, edit["range"][end]) for end in ("start", "end")] for edit in edits]
    for (begin, end), edit in sorted(zip(spans, edits, strict=True), key=lambda e: e[0])[::-1]:
        text = text[:begin] + edit["newText"] + text[end:]
    return text


class Editor:
    def __init__(self, program: Path, folder: Path) -> None:
        pipe = subprocess.PIPE
        self.server = subprocess.Popen(["timeout", "300", program, "lsp"], stdin=pipe, stdout=pipe)
        assert self.server.stdin and self.server.stdout
        self.input, self.output = self.server.stdin, self.server.stdout
        self.folder = folder
        self.texts: dict[str, str] = {}
        self.versions: dict[str, int] = {}
        self.published: list[Any] = []
        self.capabilities = self.request("initialize", {"rootUri": folder.as_uri()})["capabilities"]

    def write(self, body: bytes) -> None:
        self.input.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        self.input.flush()

    def send(self, method: str, params: Any, **more: Any) -> None:
        self.write(
            json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
        )

    def read(self) -> Any:
        length = int(self.output.readline().split(b":")[1])
        self.output.readline()
        message = json.loads(self.output.read(length))
        if "method" in message:
            self.published.append(message["params"])
        return message

    def response(self) -> Any:
        """The next result, or else its error."""
        while "id" not in (message := self.read()):
            pass
        return message.get("result", message.get("error"))

    def request(self, method: str, params: Any) -> Any:
        self.send(method, params, id=1)
        return self.response()

    def uri(self, name: str) -> str:
        return (self.folder / name).as_uri()

    def type(self, name: str, text: str) -> None:
        """Opens the document, or changes it."""
        version = self.versions[name] = self.versions.get(name, 0) + 1
        document = {"uri": self.uri(name), "version": version}
        self.texts[name] = text
        if version == 1:
            self.send("textDocument/didOpen", {"textDocument": document | {"text": text}})
        else:
            changes = {"textDocument": document, "contentChanges": [{"text": text}]}
            self.send("textDocument/didChange", changes)

    def diagnostics(self, name: str) -> list[Any]:
        """The next that are published for its present version."""
        while True:
            for k, one in enumerate(self.published):
                if (one["uri"], one.get("version")) == (self.uri(name), self.versions.get(name)):
                    return list(self.published.pop(k)["diagnostics"])
            self.read()

    def ask(self, method: str, name: str, after: str = "", **more: Any) -> Any:
        """With the cursor at the end of the first `after` in the text."""
        text = self.texts[name]
        position = position_of(text, text.index(after) + len(after))
        params = {"textDocument": {"uri": self.uri(name)}, "position": position, **more}
        return self.request(f"textDocument/{method}", params)

    def close(self) -> int:
        self.request("shutdown", None)
        self.send("exit", None)
        with self.server:
            return self.server.wait()
