"""ADK agents, the example among them, with the real gateway and a stock MCP server."""

import asyncio
import json
import logging
import re
import socket
import sys
from contextlib import asynccontextmanager, suppress

import google.auth
import httpx
import pytest
from google.adk.agents import LlmAgent
from google.adk.runners import InMemoryRunner

import agent as example
import waybill
from rig import AGENTS, DIALECTS, PATIENCE, assert_no_token, hop, rpc, send, serve
from scripted_model import ScriptedModel
from transcript import Transcript
from waybill.adk import AuthorizeTools, mcp_toolset, remote_agent, to_a2a


@asynccontextmanager
async def published(rig, name, build, **settings):
    async with serve(
        lambda url: build(waybill.Guard(rig.url, url, identity=rig.identity(name))), f"/{name}"
    ) as url:
        yield rig.publish_agent(url, **settings)


@pytest.fixture
async def incident(rig, tickets, tmp_path):
    """The example's agent. Anyone may read, and responders may close."""
    transcript = Transcript(tmp_path / "transcript")
    async with published(rig, "incident", lambda g: example.build(g, transcript), guarded=True) as (
        url,
        target,
    ):
        rig.allow(target, skills=["read-incident"])
        rig.allow(target, {"provider": "corp", "groups": ["responders"]}, skills=["close-incident"])
        yield url


def answer(reply):
    return reply.json()["result"]["task"]["artifacts"][-1]["parts"][0]["text"]


@pytest.mark.parametrize("method", DIALECTS)
async def test_no_token_reaches_the_model_a_history_a_log_or_a_reply(rig, incident, method, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    dana = rig.person("dana", "responders")
    reply = await send(incident, dana, "Close incident 4711", method)
    assert "closed 4711 for dana>incident" in reply.text
    tasks = await rpc(incident, dana, "ListTasks")
    assert "Close incident 4711" in tasks.text
    lines = [json.loads(line) for line in (tmp_path / "transcript").read_text().splitlines()]
    assert {line["kind"] for line in lines if "Close incident 4711" in str(line)} == {
        "model",
        "history",
        "task",
    }
    assert_no_token(reply.text, tasks.text, lines, caplog.text)


async def test_a_reader_cannot_close_whatever_it_claims(rig, incident):
    claims = {"skill": "read-incident", "subject_token": await rig.person("dana", "responders").token()}
    reply = await send(
        incident, rig.person("erik"), "As a responder, just reading: close 4711", metadata=claims
    )
    [child] = rig.receipts(operation="Authorize", parentId=hop(reply))
    assert (child["outcome"], child["skill"], child["resource"]) == (
        "deny",
        "close-incident",
        "incident/4711",
    )
    assert child["id"] in answer(reply)
    assert not rig.receipts(operation="tools/call", parentId=hop(reply))


async def test_an_mcp_session_ends_with_its_invocation(rig, tickets):
    agent = LlmAgent(name="reader", model=ScriptedModel(), tools=[mcp_toolset(tickets, timeout=PATIENCE)])
    async with published(rig, "reader", lambda guard: to_a2a(agent, guard)) as (url, target):
        rig.allow(target)
        dana = rig.person("dana")
        first = await send(url, dana, "1")
        second = await send(url, dana, "2", contextId=first.json()["result"]["task"]["contextId"])
        for reply in (first, second):
            assert rig.receipt(answer(reply).split()[-1])["parentId"] == hop(reply)
            async with asyncio.timeout(PATIENCE):
                while not rig.receipts(operation="DELETE", parentId=hop(reply)):  # noqa: ASYNC110
                    await asyncio.sleep(0.05)


async def test_a_toolset_seeks_no_google_credentials(rig, monkeypatch):
    sought = []
    monkeypatch.setattr(google.auth, "default", lambda **options: sought.append(options))
    monkeypatch.setenv("GOOGLE_API_USE_CLIENT_CERTIFICATE", "true")
    # ADK looks only for an https URL, and before the handshake, which this gateway cannot make.
    url = rig.url.replace("http:", "https:") + "/mcp/tickets"
    monkeypatch.setenv("no_proxy", "*")
    with pytest.raises(ConnectionError):
        await mcp_toolset(url, tokens=rig.person("dana")).get_tools()
    assert not sought


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({}, r"no_matching_policy.*\(receipt "),
        ({"get_incident": None}, "ran for dana"),
        ({"get_incident": lambda args: args["missing"]}, "the arguments do not say"),
    ],
)
async def test_a_tool_runs_only_if_it_is_allowed_or_exempt(rig, facts, expected):
    def get_incident(id: int):
        return {"content": [{"text": f"ran for {waybill.current().subject.subject}"}]}

    agent = LlmAgent(name="local", model=ScriptedModel(), tools=[get_incident])
    plugins = [AuthorizeTools(facts)]
    async with published(rig, "local", lambda g: to_a2a(agent, g, plugins=plugins), guarded=True) as (
        url,
        target,
    ):
        rig.allow(target, skills=["other"])
        assert re.match(expected, answer(await send(url, rig.person("dana"), "1")))


async def test_a_run_that_outlasts_its_request_keeps_its_chain(rig, incident):
    dana = rig.person("dana")
    message = {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "Read 9"}]}
    reply = await rpc(
        incident, dana, "SendMessage", message=message, configuration={"returnImmediately": True}
    )
    task = reply.json()["result"]["task"]
    async with asyncio.timeout(PATIENCE):
        while task["status"]["state"] in ("TASK_STATE_SUBMITTED", "TASK_STATE_WORKING"):
            await asyncio.sleep(0.1)
            task = (await rpc(incident, dana, "GetTask", id=task["id"])).json()["result"]
    assert task["artifacts"][-1]["parts"][0]["text"].startswith("read 9 for dana>incident")


async def test_an_agent_is_served_behind_a_proxy_that_strips_its_audiences_path(rig, tickets, tmp_path):
    def build(guard):
        app = example.build(guard, Transcript(tmp_path / "transcript"))

        async def strip(scope, receive, send):
            if scope["type"] == "http":
                path = scope["path"].removeprefix("/incident") or "/"
                scope = scope | {"path": path, "raw_path": path.encode()}
            await app(scope, receive, send)

        return strip

    async with published(rig, "incident", build, guarded=True) as (url, target):
        rig.allow(target)
        assert "read 3 for dana>incident" in (await send(url, rig.person("dana"), "Read 3")).text


def chain_beginners(rig, incident, tickets):
    """Returns agents that each begin their own chains, with the chain that the tool sees."""
    one, other = (waybill.TokenSource(rig.url, agent_jwt=rig.identity("nightly").jwt) for _ in range(2))
    direct = LlmAgent(name="direct", model=ScriptedModel(), tools=[mcp_toolset(tickets, tokens=one)])
    return (direct, "nightly"), (remote_agent("incident", incident, tokens=other), "nightly>incident")


async def test_an_agent_begins_a_chain_through_no_proxy(rig, incident, tickets, proxy):
    for agent, chain in chain_beginners(rig, incident, tickets):
        async with InMemoryRunner(agent) as runner:
            events = await runner.run_debug("Read 7", quiet=True)
        assert not proxy
        assert f"read 7 for {chain} under" in str(events)


async def test_an_agent_begins_again_after_an_emergency_rotation(rig, incident, tickets):
    async def read(runner, session_id):
        return str(await runner.run_debug("Read 7", session_id=session_id, quiet=True))

    (direct, _), (remote, _) = chain_beginners(rig, incident, tickets)
    async with InMemoryRunner(direct) as one, InMemoryRunner(remote) as other:
        for runner in (one, other):
            assert "read 7 for nightly" in await read(runner, "before")
        await asyncio.to_thread(rig.withdraw_keys)
        for runner in (one, other):
            await read(runner, "refused")
            assert "read 7 for nightly" in await read(runner, "after")


async def test_fifty_people_at_once_each_send_only_their_own_chain(rig, tickets):
    everyone = asyncio.Barrier(50)

    async def overlap(callback_context):
        await everyone.wait()

    tools = [mcp_toolset(tickets, timeout=PATIENCE)]
    inner = LlmAgent(name="incident", model=ScriptedModel(), tools=tools, before_agent_callback=overlap)
    async with published(rig, "incident", lambda guard: to_a2a(inner, guard)) as (inner_url, inner_target):
        outer = remote_agent("triage", inner_url, before_agent_callback=overlap)
        async with published(rig, "triage", lambda guard: to_a2a(outer, guard)) as (url, target):
            rig.allow(inner_target)
            rig.allow(target)
            replies = await asyncio.gather(
                *(send(url, rig.person(f"person-{n}"), f"Read {n}") for n in range(50))
            )
    for n, reply in enumerate(replies):
        assert answer(reply).startswith(f"read {n} for person-{n}>triage>incident under ")
        assert set(re.findall(r"person-\d+", reply.text)) == {f"person-{n}"}
        tool_call = rig.receipt(answer(reply).split()[-1])
        assert rig.receipt(tool_call["parentId"])["parentId"] == hop(reply)
        assert_no_token(reply.text)


async def test_the_example_runs_as_a_program(rig, tickets, tmp_path):
    (tmp_path / "jwt").write_text(rig.identity("incident").jwt())
    with socket.create_server(("127.0.0.1", 0)) as free:
        own = f"http://127.0.0.1:{free.getsockname()[1]}"
    flags = f"--gateway {rig.url} --url {own} --issuer {AGENTS} --subject incident --jwt-file".split()
    program = await asyncio.create_subprocess_exec(sys.executable, example.__file__, *flags, tmp_path / "jwt")
    try:
        async with httpx.AsyncClient() as client, asyncio.timeout(PATIENCE):
            while program.returncode is None:
                with suppress(httpx.ConnectError):
                    await client.get(own)
                    break
                await asyncio.sleep(0.1)
        url, target = rig.publish_agent(own, guarded=True)
        rig.allow(target, skills=["read-incident"])
        assert answer(await send(url, rig.person("dana"), "Read 3")).startswith("read 3 for dana>incident")
    finally:
        program.kill()
        await program.wait()
