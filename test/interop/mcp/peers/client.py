"""Usage: client.py URL ISSUER WORKLOAD_JWT auto|legacy [ask]

Gets its own token, tries the catalog, and prints what it saw as JSON.
"""

import asyncio
import json
import sys
from typing import Any

import httpx2
from mcp import Client, MCPError
from mcp.client.auth.extensions.client_credentials import (
    PrivateKeyJWTOAuthProvider,
    static_assertion_provider,
)
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from mcp.types import ElicitResult


class NoStorage:
    async def get_tokens(self) -> None: ...
    async def set_tokens(self, tokens: OAuthToken) -> None: ...
    async def get_client_info(self) -> None: ...
    async def set_client_info(self, client_info: OAuthClientInformationFull) -> None: ...


async def answer(*_: object) -> ElicitResult:
    return ElicitResult(action="accept", content={"name": "triage"})


async def explore(client: Client, extras: tuple[str, ...]) -> dict[str, Any]:
    async def call(name: str, **arguments: str) -> Any:
        try:
            return (await client.call_tool(name, arguments)).content[0].text
        except MCPError as error:
            return {"code": error.code, "message": error.message}

    seen = {
        "revision": client.protocol_version,
        "tools": [tool.name for tool in (await client.list_tools()).tools],
        "prompts": [prompt.name for prompt in (await client.list_prompts()).prompts],
        "resources": [resource.uri for resource in (await client.list_resources()).resources],
        "denial": await call("private"),
        "echo": await call("echo", text="héllo"),
        "prompt": (await client.get_prompt("public")).messages[0].content.text,
        "resource": (await client.read_resource("note://public")).contents[0].text,
    }
    if "ask" in extras:
        seen["ask"] = await call("ask")
    return seen


async def main(url: str, issuer: str, jwt: str, mode: str, *extras: str) -> None:
    auth = PrivateKeyJWTOAuthProvider(
        url, NoStorage(), "triage", static_assertion_provider(jwt), issuer=issuer
    )
    async with (
        httpx2.AsyncClient(auth=auth, timeout=60, trust_env=False) as http,
        Client(
            streamable_http_client(url, http_client=http), mode=mode, elicitation_callback=answer
        ) as client,
    ):
        print(json.dumps(await explore(client, extras)))


asyncio.run(main(*sys.argv[1:]))
