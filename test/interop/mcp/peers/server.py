"""A server on the Python SDK, which speaks every revision at one endpoint."""

import socket
from typing import Annotated

import uvicorn
from mcp.server.mcpserver import Elicit, MCPServer, Resolve
from pydantic import BaseModel

server = MCPServer("python", log_level="WARNING")


class Who(BaseModel):
    name: str


def who() -> Elicit[Who]:
    return Elicit("Who is there?", Who)


@server.tool()
def ask(answer: Annotated[Who, Resolve(who)]) -> str:
    return answer.name


@server.tool()
def echo(text: str) -> str:
    return text


@server.tool()
def private() -> str:
    return "private"


def add_note(name: str) -> None:
    def note() -> str:
        return name

    server.prompt(name)(note)
    server.resource(f"note://{name}")(note)


add_note("public")
add_note("private")

listener = socket.create_server(("127.0.0.1", 0))
print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="warning")).run([listener])
