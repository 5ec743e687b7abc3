"""Stock a2a-sdk and MCP servers and clients, with the guard and the real gateway."""

import asyncio
import json
import logging
import time
from contextlib import asynccontextmanager

import httpx
import httpx2
import pytest
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCard, Part, Task
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from starlette.applications import Starlette

import waybill
from rig import AGENTS, DIALECTS, PATIENCE, assert_no_token, hop, names, rpc, send, serve
from waybill.a2a import GuardedExecutor, declare


class Skill(AgentExecutor):
    """Answers with what a function makes of the text, and leaves the task open for more."""

    def __init__(self, run):
        self.run = run

    async def execute(self, context, event_queue):
        if not context.current_task:
            task = Task(id=context.task_id, context_id=context.context_id, history=[context.message])
            await event_queue.enqueue_event(task)
        try:
            answer = await self.run(context.get_user_input())
        except waybill.WaybillError as error:
            answer = f"{type(error).__name__}: {error}"
        updater = TaskUpdater(event_queue, context.task_id, context.context_id)
        await updater.requires_input(updater.new_agent_message([Part(text=answer)]))

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


@asynccontextmanager
async def agent(rig, run, *, gateway=None, identity=None, **settings):
    """Yields the agent's URL at the gateway, its policy target and its own URL."""

    def build(url):
        guard = waybill.Guard(gateway or rig.url, url, identity=identity)
        spoken = [("JSONRPC", "1.0"), ("JSONRPC", "0.3"), ("HTTP+JSON", "1.0")]
        interfaces = [{"url": url, "protocol_binding": b, "protocol_version": v} for b, v in spoken]
        card = declare(
            AgentCard(name="a", supported_interfaces=interfaces, capabilities={"streaming": True}), guard
        )
        handler = DefaultRequestHandler(GuardedExecutor(Skill(run)), InMemoryTaskStore(), card)
        routes = create_agent_card_routes(card) + create_jsonrpc_routes(handler, "/", enable_v0_3_compat=True)

        @asynccontextmanager
        async def lifespan(_):
            yield
            await handler.aclose()

        return waybill.GuardMiddleware(
            Starlette(routes=routes + create_rest_routes(handler), lifespan=lifespan), guard
        )

    async with serve(build) as url:
        yield *rig.publish_agent(url, **settings), url


@asynccontextmanager
async def mcp_client(url, hooks, **options):
    async with (
        httpx2.AsyncClient(event_hooks=hooks, timeout=PATIENCE) as http,
        Client(streamable_http_client(url, http_client=http), **options) as client,
    ):
        yield client


async def use(client, tool, number):
    return (await client.call_tool(tool, {"id": number})).content[0].text


def reader(tickets):
    async def run(text):
        async with mcp_client(tickets, waybill.hooks) as client:
            return await use(client, "get_incident", int(text))

    return run


def answer(reply):
    return reply.json()["result"]["task"]["status"]["message"]["parts"][0]["text"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_each_tool_call_has_its_own_receipt(rig, tickets, mode):
    async with mcp_client(tickets, rig.person("dana").hooks, mode=mode) as client:
        texts = await asyncio.gather(*(use(client, "get_incident", number) for number in range(5)))
        closed = await use(client, "close_incident", 7)
    assert [text.split(" under ")[0] for text in texts] == [f"read {number} for dana" for number in range(5)]
    receipts = [rig.receipt(text.split()[-1]) for text in texts]
    assert len({receipt["id"] for receipt in receipts if receipt["operation"] == "tools/call"}) == 5
    child = rig.receipt(closed.split()[-1])
    assert (child["operation"], child["resource"]) == ("Authorize", "incident/7")


@pytest.mark.parametrize("method", DIALECTS)
async def test_a_chain_goes_on_and_no_token_is_kept_or_logged(rig, tickets, method, caplog):
    caplog.set_level(logging.DEBUG)
    async with agent(rig, reader(tickets), identity=rig.identity("incident")) as (url, target, _):
        rig.allow(target)
        dana = rig.person("dana")
        reply = await send(url, dana, "4711", method, metadata={"note": "café"})
        tasks = await rpc(url, dana, "ListTasks")
    assert "read 4711 for dana>incident" in reply.text
    assert tasks.json()["result"]["tasks"][0]["history"][0]["metadata"] == {"note": "café"}
    assert "Request body" in caplog.text
    assert_no_token(reply.text, tasks.text, caplog.text)
    assert len(rig.receipts(operation="ExtendChain", parentId=hop(reply))) == 1


@pytest.mark.parametrize("key", ["note", "subject_token", r"subject\u005ftoken"])
async def test_a_chain_goes_on_from_http_json_whatever_the_caller_puts_in_its_place(rig, tickets, key):
    async with agent(rig, reader(tickets), identity=rig.identity("incident")) as (url, target, _):
        rig.allow(target)
        message = {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "1"}], "metadata": {"KEY": "x"}}
        body = json.dumps({"message": message}).replace("KEY", key)
        hooks = rig.person("dana").hooks
        async with httpx.AsyncClient(
            event_hooks=hooks, headers={"A2A-Version": "1.0"}, timeout=PATIENCE
        ) as client:
            reply = await client.post(
                f"{url}/message:send", content=body, headers={"Content-Type": "application/json"}
            )
    assert "read 1 for dana>incident" in reply.text
    assert_no_token(reply.text)


async def test_a_call_that_goes_round_the_gateway_runs_nothing(rig):
    ran = []
    async with agent(rig, ran.append) as (_, _, direct):
        reply = await send(direct, rig.person("dana"), "close 4711")
    assert (reply.status_code, reply.json()["error"], ran) == (401, "invalid_token", [])


async def test_a_reader_cannot_close(rig):
    async def run(text):
        return await waybill.authorize(text, "", "incident/4711")

    async with agent(rig, run, guarded=True) as (url, target, _):
        rig.allow(target, skills=["read"])
        rig.allow(target, {"provider": "corp", "groups": ["responders"]}, skills=["close"])
        allowed = await send(url, rig.person("dana", "responders"), "close")
        denied = await send(
            url, rig.person("erik"), "close", metadata={"skill": "read", "groups": ["responders"]}
        )
    assert rig.receipt(answer(allowed))["parentId"] == hop(allowed)
    [child] = rig.receipts(parentId=hop(denied))
    assert (child["outcome"], child["skill"], child["subject"]["subject"]) == ("deny", "close", "erik")
    assert answer(denied).startswith(f"DeniedError: {child['reason']}")
    assert child["id"] in answer(denied)


async def test_a_follow_up_has_its_own_call_and_a_task_can_be_cancelled(rig):
    async def run(_):
        await waybill.current().token()
        return waybill.current().receipt.id

    async with agent(rig, run, identity=rig.identity("incident")) as (url, target, _):
        rig.allow(target)
        dana = rig.person("dana")
        first = await send(url, dana, "one")
        task = first.json()["result"]["task"]
        second = await send(url, dana, "two", taskId=task["id"], contextId=task["contextId"])
        cancelled = await rpc(url, dana, "CancelTask", id=task["id"])
    for reply in (first, second):
        assert answer(reply) == hop(reply)
        assert len(rig.receipts(operation="ExtendChain", parentId=hop(reply))) == 1
    assert cancelled.json()["result"]["status"]["state"] == "TASK_STATE_CANCELED"
    assert_no_token(second.text, cancelled.text)


async def test_a_subject_token_is_redeemed_on_first_use_and_again_on_expiry(rig):
    ahead = [0]

    async def run(text):
        tokens = []
        for ahead[0] in map(int, text.split()):
            tokens.append(await waybill.current().token())
        return f"{len(set(tokens))} tokens"

    gateway = waybill.Gateway(rig.url, clock=lambda: time.time() + ahead[0])
    async with agent(rig, run, gateway=gateway, identity=rig.identity("incident")) as (url, target, _):
        rig.allow(target)
        for uses, exchanges in (("", 0), ("0 0 600 900 900", 2)):
            reply = await send(url, rig.person("dana"), f"{uses} ")
            assert answer(reply) == f"{exchanges} tokens"
            assert len(rig.receipts(operation="ExtendChain", parentId=hop(reply))) == exchanges


@pytest.mark.parametrize(("declared", "error"), [(None, "the chain ends here"), ("incident", "GatewayError")])
async def test_an_agent_never_falls_back_to_its_own_identity(rig, declared, error):
    async def run(_):
        await httpx.AsyncClient(event_hooks=waybill.hooks).post(f"{rig.url}/mcp/tickets")
        return "attached"

    identity = declared and waybill.Identity(AGENTS, declared, rig.identity("impostor").jwt)
    async with agent(rig, run, identity=identity) as (url, target, _):
        rig.allow(target)
        assert error in answer(await send(url, rig.person("dana"), "go"))
    assert not rig.receipts(outcome="allow", actor={"issuer": AGENTS, "subject": "impostor"})


async def test_fifty_people_at_once_each_send_only_their_own_chain(rig, tickets):
    everyone = asyncio.Barrier(50)

    async def run(text):
        await everyone.wait()
        return f"{names(waybill.current().chain)}: {await reader(tickets)(text)}"

    async with agent(rig, run, identity=rig.identity("incident")) as (url, target, _):
        rig.allow(target)
        replies = await asyncio.gather(*(send(url, rig.person(f"person-{n}"), str(n)) for n in range(50)))
    for n, reply in enumerate(replies):
        assert answer(reply).startswith(f"person-{n}: read {n} for person-{n}>incident under ")
        assert rig.receipt(answer(reply).split()[-1])["parentId"] == hop(reply)
