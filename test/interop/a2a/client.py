"""Plays a task's life with the Python a2a-sdk for each pair in the plan, and prints a report for each."""

import asyncio
import json
import sys
import traceback

import grpc
import httpx
import jwt
from a2a.client import AuthInterceptor, ClientConfig, CredentialService, create_client
from a2a.helpers import new_text_message
from a2a.types import (
    CancelTaskRequest,
    GetTaskRequest,
    Role,
    SendMessageRequest,
    SubscribeToTaskRequest,
    TaskState,
)
from a2a.utils.signing import create_signature_verifier


class Bearer(CredentialService):
    def __init__(self, token):
        self.token = token

    async def get_credentials(self, security_scheme_name, context):
        return self.token


def card_key(kid, jku):
    return jwt.PyJWKSet.from_dict(httpx.get(jku).json())[kid]


async def connect(pair, token, streaming):
    config = ClientConfig(
        streaming=streaming,
        httpx_client=httpx.AsyncClient(timeout=60),
        supported_protocol_bindings=[pair["binding"]],
        grpc_channel_factory=grpc.aio.insecure_channel,
    )
    verifier = create_signature_verifier(card_key, ["ES256"])
    return await create_client(
        pair["url"], config, [AuthInterceptor(Bearer(token))], signature_verifier=verifier
    )


def say(text):
    return SendMessageRequest(message=new_text_message(text, role=Role.ROLE_USER))


def state(event):
    return TaskState.Name(event.status.state)


async def last(stream):
    event = [event async for event in stream][-1]
    return getattr(event, event.WhichOneof("payload"))


async def denial(pair, streaming):
    try:
        await last((await connect(pair, pair["deniedToken"], streaming)).send_message(say("hello")))
    except Exception as error:
        # On HTTP+JSON this SDK has no error for a 403, and leaves the body in the cause.
        refused = error.__cause__
        return refused.response.text if isinstance(refused, httpx.HTTPStatusError) else str(error)
    return "allowed"


async def play(pair):
    unary, client = await connect(pair, pair["token"], False), await connect(pair, pair["token"], True)
    task = await last(unary.send_message(say("hello")))
    got = await unary.get_task(GetTaskRequest(id=task.id))
    report = {
        "echo": task.artifacts[0].parts[0].text,
        "send": state(task),
        "get": state(got),
        "seen": f"{task}{got}",
    }
    report["stream"] = state(await last(client.send_message(say("hello"))))

    waiting = client.send_message(say("wait"))
    task_id = (await anext(waiting)).task.id
    again = client.subscribe(SubscribeToTaskRequest(id=task_id))
    await anext(again)
    report["cancel"] = state(await client.cancel_task(CancelTaskRequest(id=task_id)))
    report["resubscribe"] = state(await last(again))
    await last(waiting)

    report["denials"] = [await denial(pair, streaming) for streaming in (False, True)]
    return report


async def main():
    reports = []
    for pair in json.loads(sys.argv[1]):
        try:
            reports.append(await asyncio.wait_for(play(pair), 30))
        except Exception:
            reports.append({"error": traceback.format_exc(limit=-2)})
    print(json.dumps(reports))


asyncio.run(main())
